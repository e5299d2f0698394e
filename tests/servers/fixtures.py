"""Boards for any test to use. None of them reads or writes the account's own ~/.ssh or inventory."""

import subprocess
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from tests.servers.proxy import Proxy
from tests.servers.sshd import Sshd, need


@pytest.fixture(scope="session", autouse=True)
def private_inventory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        yield


@pytest.fixture
def start_sshd(tmp_path_factory):
    """Start any number of servers. `start_sshd.config` is an ssh_config for all of them."""
    folder, numbers, servers = tmp_path_factory.mktemp("servers"), count(1), []

    def start(name=None, settings=(), environment=None):
        name = name or f"board{next(numbers)}"
        servers.append(Sshd(folder / name, name, settings, environment))
        return servers[-1]

    start.config = folder / "ssh_config"
    start.config.write_text(f"Include {folder}/*/ssh_config\n")
    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def sshd(start_sshd):
    return start_sshd()


@pytest.fixture
def proxy(sshd):
    """A proxy in front of `sshd`, whose configuration now leads through it."""
    proxy = Proxy(sshd.port)
    sshd.config.write_text(sshd.stanza(Port=proxy.port))
    yield proxy
    proxy.close()


@dataclass(frozen=True)
class VirtualBoard:
    name: str  # logs in as an ordinary user, and root@NAME as root
    config: Path


@pytest.fixture(scope="session")
def virtual_board(tmp_path_factory):
    """A whole Arm system under QEMU: two Cortex-A53s, a 64-bit kernel with 32-bit programs, busybox and dropbear."""
    need("qemu-system-aarch64", "apt-get", "cpio", "ssh-keygen")
    tool, folder = Path(__file__).with_name("virtual-board"), tmp_path_factory.mktemp("virtual-board")
    subprocess.run([tool, "start", "--dir", folder, "--userland", "armhf", "--memory", "256"], check=True)
    config = folder / "ssh_config"
    config.write_text(config.read_text() + "    ConnectTimeout 120\n")
    yield VirtualBoard("virtual-board", config)
    subprocess.run([tool, "stop", "--dir", folder], check=True)
