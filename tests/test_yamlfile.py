import pytest

from neonsmith import yamlfile
from neonsmith.errors import UsageError


class Case(yamlfile.Section):
    name: str
    max_error: float = 0.5


class Suite(yamlfile.Document):
    cases: tuple[Case, ...] = ()


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "suite.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return yamlfile.load(tmp_path / "suite.yaml", Suite)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "cases:\n- name: no\n  max_error: 1e-4\n",
        "\ufeff---\r\nVersion: 1\r\n\r\nCases:\r\n  - Name: 'no'  \r\n    MAX-ERROR: 0.0001",
        "version:\ncases: [{<<: {max_error: 1.0e-4}, name: no}]",
    ],
)
def test_spellings_of_one_file(load, text):
    assert load(text) == Suite(cases=[Case(name="no", max_error=0.0001)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cases:\n- name: a\n- name: b\n  max_eror: 1\n", "line 4: cases.1.max_eror: .*Did you mean 'max_error'\\?$"),
        ("\nzzz: 1\n", "line 2: zzz: .*The keys here are version, cases"),
        ("cases:\n- name: a\n  Max-Error: much\n", "line 3: cases.0.max_error: it should be a valid number"),
        ("cases:\n- name: a\n- max_error: 1\n", "line 3: cases.1.name: this key is missing"),
        ("cases:\n- name: a\n  name: b\n", "line 3: 'name' is given twice"),
        ("cases:\n- name: a\n  NAME: b\n", "line 3: .*given twice"),
        ("cases:\n\t- name: a\n", "line 2: .*not tabs"),
        ("version:\xa01\ncases: []\n", "Line 1 has a no-break space"),
        ("- a\n", "line 1: keys and values are expected"),
        ("version: 2\nnovelty: 1\n", "needs a newer neonsmith"),
        ("cases: !!python/name:os.system\n", "line 1: could not determine a constructor"),
        ("cases: []".encode("utf-16"), "Save it as UTF-8"),
        pytest.param("[" * 1000, "is not YAML", id="deep"),
        pytest.param("#" * 2_000_000, "larger than 1 MiB", id="huge"),
    ],
)
def test_mistakes(load, text, message):
    with pytest.raises(UsageError, match=message):
        load(text)
