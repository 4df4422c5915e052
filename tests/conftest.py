import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from hmmcos.cli.main import cli

ROOT = Path(__file__).parent.parent

M_YAML = """\
states: [X, Y]
symbols: [a, b]
initial: [.5, .5]
transition: [[.9, .1], [.2, .8]]
emission: [[.8, .2], [.3, .7]]
"""


class Shell:
    """Runs hmmcos in a scratch folder that has the bundled files and the small model m.yaml."""

    def __call__(self, *args, stdin=None, code=0):
        result = CliRunner().invoke(cli, [str(arg) for arg in args], input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *args, stdin=None):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        return json.loads(self(*args, "--format", "json", stdin=stdin).stdout, parse_constant=refuse)

    def rows(self, *args, stdin=None):
        return self.json(*args, stdin=stdin)["rows"]

    def refusal(self, *args, stdin=None):
        return self(*args, stdin=stdin, code=2).stderr

    def write(self, name, content):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name


@pytest.fixture
def sh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("configs", "scenarios"):
        shutil.copytree(ROOT / folder, folder)
    Path("m.yaml").write_text(M_YAML)
    return Shell()


@pytest.fixture
def tiny_windows(monkeypatch):
    """So that short sequences cross windows, and have their back-pointers computed twice."""
    monkeypatch.setattr("hmmcos.inference.windows.WINDOW_CELLS", 1)
    monkeypatch.setattr("hmmcos.inference.windows.FEWEST_STEPS", 7)
    monkeypatch.setattr("hmmcos.inference.forward_backward.UNCUT_CELLS", 0)
    monkeypatch.setattr("hmmcos.inference.viterbi.KEPT_POINTER_BYTES", 100)


def pytest_addoption(parser):
    parser.addoption("--fuzz-rounds", type=int, default=40, help="damaged files to try for each kind of file")
