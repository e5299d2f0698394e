"""OpenSSH itself says what a configuration means: `ssh -G` prints the settings that it would use."""

import subprocess
from pathlib import Path

import pytest

from neonsmith.boards.ssh.config import resolve, split_address
from neonsmith.errors import UsageError
from tests.servers.sshd import need

CONFIG = """\
# a comment
Include {folder}/conf.d/*.conf {folder}/missing

Host pi pi-? !pi-x   # a trailing comment
    HostName=%h.Lab.example
    User = first
    IdentityFile "{folder}/a key"
    Include {folder}/only-for-pi
    ConnectTimeout 7

HOST behind
\tproxyjump me@gate:2200,inner
\tProxyCommand ignored
\tHostKeyAlias shelf
\tUserKnownHostsFile {folder}/%h-%p-%r {folder}/second

Host piped
    ProxyCommand nc -X 5 "a b" 22
    ProxyJump ignored

Match host *.lab.example user first
    Port 2022
Match originalhost pi-x exec "test %n = pi-x"
    Port 2023
Match !host behind exec false
    Port 1
Match final host *.lab.example
    BatchMode yes

Host *
    User last
    IdentityFile {folder}/common
    StrictHostKeyChecking accept-new
    ConnectTimeout 9
"""


@pytest.mark.parametrize("address", ["pi", "pi-1", "pi-x", "root@pi", "behind", "piped", "early", "other", "pi-10"])
def test_agrees_with_openssh(tmp_path, address):
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/1.conf").write_text("Host early\n  User included\n  Port 29\n  IdentitiesOnly yes\n")
    (tmp_path / "only-for-pi").write_text("HashKnownHosts yes\nHost *\n  StrictHostKeyChecking no\nHost none\n")
    config = tmp_path / "config"
    config.write_text(CONFIG.format(folder=tmp_path))
    printed = subprocess.check_output([need("ssh"), "-TGF", config, address], text=True)
    pairs = [line.split(" ", 1) for line in printed.splitlines()]
    theirs = dict(pairs)

    ours = resolve(address, config)

    assert (ours.host, ours.port, ours.user) == (theirs["hostname"], int(theirs["port"]), theirs["user"])
    assert ours.identity_files == tuple(Path(value) for key, value in pairs if key == "identityfile")
    assert ours.identities_only == (theirs["identitiesonly"] == "yes")
    assert ours.batch == (theirs["batchmode"] == "yes")
    assert ours.hash_known_hosts == (theirs["hashknownhosts"] == "yes")
    assert ours.strictness == theirs["stricthostkeychecking"].replace("false", "no")
    assert ours.user_known_hosts == tuple(map(Path, theirs["userknownhostsfile"].split()))
    assert ",".join(ours.jumps) == theirs.get("proxyjump", "")
    assert ours.proxy_command == theirs.get("proxycommand")
    assert ours.connect_seconds == int(theirs["connecttimeout"])


def test_reads_the_home_folder_as_windows_saves_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_bytes(b"\xef\xbb\xbfInclude more\r\n")
    (tmp_path / ".ssh/more").write_bytes(b"Host pi\r\n Port 23\r\n IdentityFile ~/k\r\n IdentityFile C:\\me\\k\r\n")
    found = resolve("pi")
    assert (found.port, found.known_as) == (23, "[pi]:23")
    assert found.identity_files == (tmp_path / "k", Path("C:\\me\\k"))
    assert resolve("pi:24").port == 24


@pytest.mark.parametrize(
    ("address", "parts"),
    [
        ("pi", (None, "pi", None)),
        ("me@example.org@pi.local:2222", ("me@example.org", "pi.local", "2222")),
        ("ssh://pi@10.0.0.2:22", ("pi", "10.0.0.2", "22")),
        ("root@[fe80::1%eth0]:23", ("root", "fe80::1%eth0", "23")),
        ("::1", (None, "::1", None)),
    ],
)
def test_addresses(address, parts):
    assert split_address(address) == parts


@pytest.mark.parametrize("address", ["", "pi@", "pi:ssh", "pi:70000", "pi:0", "-oProxyCommand=x", "$(id)@pi", "a b"])
def test_refuses_what_is_not_an_address(address):
    with pytest.raises(UsageError, match="not a board's address"):
        split_address(address)


@pytest.mark.parametrize(
    ("text", "problem"),
    [("Host pi\nPort\n", "line 2"), ("Port ssh\n", "Port 'ssh'"), ("Include {config}\n", "includes itself")],
)
def test_names_mistakes(tmp_path, text, problem):
    config = tmp_path / "config"
    config.write_text(text.format(config=config))
    with pytest.raises(UsageError, match=problem):
        resolve("pi", config)
