"""Work out how `ssh` would reach a destination, from OpenSSH's configuration files.

paramiko's own reader knows no Include, no trailing comments and few tokens, so ordinary files would mislead it.
"""

import getpass
import glob
import os
import re
import socket
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from neonsmith.errors import UsageError

SYSTEM_FOLDER = Path(os.environ.get("PROGRAMDATA", "/etc")) / "ssh"
DEEPEST_INCLUDE = 16
DEFAULT_IDENTITIES = ("~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519")

_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>[\w.@\\-]+)@)?"
    r"(?:(?:\[(?P<bracketed>[\w:.%-]+)\]|(?P<name>\w[\w.+-]*))(?::(?P<port>\d+))?|(?P<ipv6>[\da-fA-F]*:[\w:.%]*:[\w:.%]*))"
)
_SETTING = re.compile(r"\s*(\w+)(?:\s*=\s*|\s+)(\S.*?)\s*")
_WORD = re.compile(r"""#.*|(?:"[^"]*"|'[^']*'|\\ |\S)+""")


@dataclass(frozen=True)
class Destination:
    """One SSH server, and the settings that apply to it."""

    address: str  # as it was given
    host: str
    port: int
    user: str
    identity_files: tuple[Path, ...]
    identities_only: bool
    agent: str | None  # a socket's path, "none", or None for the usual agent
    batch: bool  # never ask
    strictness: str  # about unknown host keys: yes, ask, accept-new or no
    known_as: str  # the name under which known_hosts lists it
    user_known_hosts: tuple[Path, ...]
    global_known_hosts: tuple[Path, ...]
    hash_known_hosts: bool
    jumps: tuple[str, ...]
    proxy_command: str | None
    connect_seconds: int
    ping_seconds: int
    pings_missed: int  # after which the link counts as cut

    def __str__(self) -> str:
        return f"{self.user}@{self.host}" + (f" port {self.port}" if self.port != 22 else "")


def split_address(address: str) -> tuple[str | None, str, str | None]:
    """Return the user, host and port of `[user@]host[:port]`."""
    parts = _ADDRESS.fullmatch(address.strip())
    if not parts or not 0 < int(parts["port"] or 22) < 65536:
        raise UsageError(f"{address!r} is not a board's address. Write [user@]host[:port], or an alias of ssh's.")
    return parts["user"], parts["bracketed"] or parts["name"] or parts["ipv6"], parts["port"]


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Apply OpenSSH's patterns: * and ? are the only wildcards, and a match that starts with ! overrules the rest."""
    hits = [
        pattern
        for pattern in patterns
        if re.fullmatch(re.escape(pattern.removeprefix("!")).replace(r"\*", ".*").replace(r"\?", "."), name)
    ]
    return bool(hits) and not any(hit.startswith("!") for hit in hits)


def resolve(
    address: str, config: Path | None = None, *, jump: str | None = None, identity: Path | None = None
) -> Destination:
    """Return the destination for an address. `config`, `jump` and `identity` act as ssh's -F, -J and -i."""
    user, alias, port = split_address(address)
    given = {"user": user, "port": port, "proxyjump": jump}
    settings = _Settings(alias, {key: [value] for key, value in given.items() if value})
    if identity:
        settings.identities.append(str(identity).replace("%", "%%"))
    own_folder = Path.home() / ".ssh"
    usual = [(folder / name, folder) for folder, name in [(own_folder, "config"), (SYSTEM_FOLDER, "ssh_config")]]
    files = [(config, own_folder)] if config else [(path, folder) for path, folder in usual if path.is_file()]
    for settings.final in (False, True):
        if settings.wants_final or not settings.final:
            for path, folder in files:
                settings.read(path, folder)
    return settings.destination(address.strip())


@dataclass
class _Settings:
    """The values gathered so far. As in ssh, the first one for a keyword wins."""

    alias: str
    values: dict[str, list[str]]
    identities: list[str] = field(default_factory=list)
    final: bool = False
    wants_final: bool = False

    def read(self, path: Path, include_folder: Path, depth: int = 0) -> None:
        if depth > DEEPEST_INCLUDE:
            raise UsageError(f"The SSH configuration {path} includes itself. Remove that Include.")
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        except OSError as error:
            raise UsageError(f"Cannot read the SSH configuration {path}: {error.strerror}.") from None
        applies = True
        for number, line in enumerate(lines, 1):
            if not _words(line):
                continue
            setting = _SETTING.fullmatch(line)
            if not setting or not _words(setting[2]):
                raise UsageError(f"{path}, line {number}: {line.strip()!r} is not a keyword and a value.")
            keyword, words = setting[1].lower(), _words(setting[2])
            if keyword == "host":
                applies = matches(self.host if self.final else self.alias, words)
            elif keyword == "match":
                applies = self._meets(words)
            elif applies and keyword == "include":
                for pattern in words:
                    for found in sorted(glob.glob(str(include_folder / Path(pattern).expanduser()))):  # noqa: PTH207
                        if Path(found).is_file():
                            self.read(Path(found), include_folder, depth + 1)
            elif applies:
                self._set(keyword, [setting[2]] if keyword == "proxycommand" else words)

    def _set(self, keyword: str, words: list[str]) -> None:
        if keyword == "identityfile":
            self.identities.append(words[0])
        elif keyword not in ("proxyjump", "proxycommand") or not {"proxyjump", "proxycommand"} & self.values.keys():
            self.values.setdefault(keyword, words)

    def _meets(self, criteria: list[str]) -> bool:
        names = {"host": self.host, "originalhost": self.alias, "user": self.user, "localuser": getpass.getuser()}
        words = iter(criteria)
        for word in words:
            criterion = word.removeprefix("!").lower()
            self.wants_final |= criterion == "final"
            if criterion in ("all", "final", "canonical"):
                holds = criterion == "all" or self.final
            elif criterion == "exec":
                command = shell_command(self._expand(next(words, "")))
                holds = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) == 0
            else:
                patterns = next(words, "").split(",")
                holds = criterion in names and matches(names[criterion], patterns)
            if holds == word.startswith("!"):
                return False
        return True

    def _get(self, keyword: str, default: str = "") -> str:
        return self.values.get(keyword, [default])[0]

    def _flag(self, keyword: str) -> bool:
        return self._get(keyword).lower() in ("yes", "true")

    def _number(self, keyword: str, default: int) -> int:
        value = self._get(keyword.lower(), str(default)).removesuffix("s")
        if not value.isdecimal() or int(value) > 65535:
            raise UsageError(f"The SSH configuration gives {self.alias} the {keyword} {value!r}. Write a number.")
        return int(value) or default

    @property
    def host(self) -> str:
        return _substitute(self._get("hostname", "%h"), {"h": self.alias}).lower()

    @property
    def user(self) -> str:
        return self._get("user") or getpass.getuser()

    def _expand(self, text: str) -> str:
        tokens = {
            "d": str(Path.home()),
            "h": self.host,
            "k": self._get("hostkeyalias", self.alias),
            "l": socket.gethostname(),
            "L": socket.gethostname().partition(".")[0],
            "n": self.alias,
            "p": self._get("port", "22"),
            "r": self.user,
            "u": getpass.getuser(),
        }
        return _substitute(text, tokens)

    def _paths(self, names: Iterable[str]) -> tuple[Path, ...]:
        expanded = (os.path.expandvars(self._expand(name)) for name in names if name.lower() != "none")
        return tuple(dict.fromkeys(Path(os.path.expanduser(name)) for name in expanded))  # noqa: PTH111

    def destination(self, address: str) -> Destination:
        port = self._number("Port", 22)
        strictness = self._get("stricthostkeychecking", "ask").lower()
        agent = self._get("identityagent", "SSH_AUTH_SOCK")
        jumps, command = (self._expand(self._get(key, "none")) for key in ("proxyjump", "proxycommand"))
        return Destination(
            address=address,
            host=self.host,
            port=port,
            user=self.user,
            identity_files=self._paths(self.identities or DEFAULT_IDENTITIES),
            identities_only=self._flag("identitiesonly"),
            agent=None if agent == "SSH_AUTH_SOCK" else str(next(iter(self._paths([agent])), "none")),
            batch=self._flag("batchmode"),
            strictness={"true": "yes", "false": "no", "off": "no"}.get(strictness, strictness),
            known_as=self._get("hostkeyalias").lower() or (self.host if port == 22 else f"[{self.host}]:{port}"),
            user_known_hosts=self._paths(
                self.values.get("userknownhostsfile", ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"])
            ),
            global_known_hosts=self._paths(
                self.values.get("globalknownhostsfile", [str(SYSTEM_FOLDER / "ssh_known_hosts")])
            ),
            hash_known_hosts=self._flag("hashknownhosts"),
            jumps=() if jumps.lower() == "none" else tuple(jumps.split(",")),
            proxy_command=None if command.lower() == "none" else command,
            connect_seconds=self._number("ConnectTimeout", 15),
            ping_seconds=self._number("ServerAliveInterval", 10),
            pings_missed=self._number("ServerAliveCountMax", 3),
        )


def shell_command(command: str) -> str | list[str]:
    """Return the arguments that run a command of the configuration, as ssh would on this system."""
    return command if os.name == "nt" else ["/bin/sh", "-c", command]


def _substitute(text: str, tokens: dict[str, str]) -> str:
    return re.sub("%(.)", lambda token: {"%": "%", **tokens}.get(token[1], token[0]), text)


def _words(text: str) -> list[str]:
    """Split at spaces outside quotes. Other backslashes stay, for the sake of Windows paths."""
    words = (word for word in _WORD.findall(text) if not word.startswith("#"))
    return [re.sub(r"""(["'])(.*?)\1|\\( )""", lambda part: part[3] or part[2], word) for word in words]
