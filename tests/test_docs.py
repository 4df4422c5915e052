"""The manual's examples run, and print what it shows. A line of `...` stands for any lines."""

import doctest
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page, language=r"\w+"):
    return re.findall(rf"^```({language})\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def shell(command, **variables):
    done = subprocess.run(["sh", "-ec", command], env=ENVIRONMENT | variables, capture_output=True, text=True)
    assert done.returncode == 0, (command, done.stderr)
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name)
def test_commands(sh, page):
    Path("results").mkdir()
    for language, text in blocks(page):
        if language == "yaml":
            sh.write(text.split()[1], text)
        for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] if language == "console" else []:
            command, _, shown = example.partition("\n")
            printed = shell(command)
            assert not shown or doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_python(sh):
    outcome = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert outcome.attempted
    assert not outcome.failed


def test_the_slurm_and_dask_scripts(sh):
    (_, slurm), (_, dask) = blocks(ROOT / "docs/batch.md", "sh")
    shell(slurm, SLURM_ARRAY_TASK_ID="2")
    remaining = sh.json("run", "configs/transitions.yaml", "--store", "runs", "--dry-run")["settings"]["steps"]
    assert remaining == 4500 * 15_000
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        script = dask.replace("8786", str(free.getsockname()[1]))
    with open("log", "w") as log:
        process = subprocess.Popen(
            ["sh", "-ec", script], env=ENVIRONMENT, stdout=log, stderr=log, start_new_session=True
        )
    try:
        assert process.wait() == 0
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    assert "The effect of transitions: summary" in Path("log").read_text()


def test_links_lead_somewhere_and_reach_every_page():
    reached = set()
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
            linked = (page.parent / target).resolve() if target else page
            assert linked.exists(), (page.name, target)
            reached.add(linked)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], (
                    page.name
                )
    assert reached >= set(PAGES[1:])
