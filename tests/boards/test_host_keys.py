import shlex
import subprocess

import pytest

from neonsmith.boards import connect
from neonsmith.errors import BoardError
from tests.servers.sshd import make_key, need


def reach(sshd):
    connect(sshd.name, sshd.config).close()


def openssh_trusts(sshd):
    command = [need("ssh"), "-F", sshd.config, "-oStrictHostKeyChecking=yes", "-oUpdateHostKeys=no", sshd.name, "true"]
    return subprocess.run(command, stdin=subprocess.DEVNULL).returncode == 0


def test_an_unknown_key_is_refused_until_trusted(sshd, neonsmith):
    sshd.known_hosts.unlink()
    shown = subprocess.check_output(["ssh-keygen", "-lf", sshd.host_key], text=True).split()[1]
    with pytest.raises(BoardError, match="is unknown") as refusal:
        reach(sshd)
    assert shown in str(refusal.value)
    command = shlex.split(str(refusal.value).partition("accept it with: neonsmith")[2])

    assert f"is {shown}, not" in neonsmith(*command, "--fingerprint", "SHA256:other", status=3).err
    assert not sshd.known_hosts.exists()
    assert shown in neonsmith(*command, "--fingerprint", shown).out
    reach(sshd)
    assert openssh_trusts(sshd)


@pytest.mark.parametrize(("answer", "status"), [("yes", 0), ("no", 1)])
def test_an_unknown_key_is_asked_about_on_a_terminal(sshd, on_terminal, answer, status):
    sshd.known_hosts.write_text("")
    code = f"from neonsmith.boards import connect; connect({sshd.name!r}, {str(sshd.config)!r})"
    assert on_terminal(code, ("(yes/no)?", answer))[0] == status
    assert (sshd.public_host_key in sshd.known_hosts.read_text()) == (answer == "yes")


def test_accept_new_records_a_hashed_name_that_openssh_finds(sshd):
    sshd.known_hosts.write_text("# no line end")
    sshd.config.write_text(sshd.stanza(StrictHostKeyChecking="accept-new", HashKnownHosts="yes", HostKeyAlias=None))
    reach(sshd)
    assert sshd.known_hosts.read_text().startswith("# no line end\n|1|")
    assert openssh_trusts(sshd)


@pytest.mark.parametrize("hashed", [False, True])
def test_a_changed_key_is_refused_with_the_command_that_accepts_it(sshd, neonsmith, tmp_path, hashed):
    old = make_key(tmp_path / "old", "ecdsa")
    sshd.known_hosts.write_text(f"# mine\n{sshd.name},neighbour {old}\n")
    if hashed:
        subprocess.run(["ssh-keygen", "-Hf", sshd.known_hosts], check=True, capture_output=True)
    sshd.config.write_text(sshd.stanza(StrictHostKeyChecking="no"))
    with pytest.raises(BoardError, match=r"has changed.*line 2 of") as refusal:
        reach(sshd)

    neonsmith(*shlex.split(str(refusal.value).partition("key with: neonsmith")[2]))

    reach(sshd)
    assert sshd.known_hosts.read_text().startswith("# mine\n")
    for name, key in ((sshd.name, sshd.public_host_key), ("neighbour", old)):
        found = subprocess.check_output(["ssh-keygen", "-qF", name, "-f", sshd.known_hosts], text=True)
        assert [line.split(" ", 1)[1] for line in found.splitlines()] == [key]


def test_asks_for_the_kind_of_key_that_is_on_record(start_sshd, tmp_path):
    rsa = make_key(tmp_path / "rsa", "rsa")
    sshd = start_sshd(settings=[f"HostKey {tmp_path / 'rsa'}"])
    sshd.known_hosts.write_text(f"damaged line\n|1|!|! a b\n\nboard?,!other {rsa} a comment\r\n")
    reach(sshd)


def test_a_revoked_key_cannot_be_trusted(sshd, neonsmith):
    sshd.known_hosts.write_text(f"{sshd.name} {sshd.public_host_key}\n@revoked * {sshd.public_host_key}\n")
    with pytest.raises(BoardError, match="revoked by line 2"):
        reach(sshd)
    assert "revoked" in neonsmith("boards", "trust", sshd.name, "--ssh-config", sshd.config, status=3).err
