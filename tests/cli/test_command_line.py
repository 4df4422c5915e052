import csv
import os
import pty
import stat
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

import hmmcos
from hmmcos import parallel
from hmmcos.accuracy.trials import Task
from hmmcos.cli.main import cli

HMMCOS = [sys.executable, "-m", "hmmcos"]
AWKWARD = ["[bold]", "a_b%", "x|y", "$x$", "=1+1", "'@é雨"]


@pytest.fixture
def awkward(sh):
    identity = [[float(i == j) for j in AWKWARD] for i in AWKWARD]
    hmmcos.save(hmmcos.HMM(emission=identity, states=AWKWARD, symbols=AWKWARD, name="=$a_{$ [red]"), "a.yaml")
    return "a.yaml"


def on_terminal(*args, **environment):
    """Standard error is kept off the terminal, where a slow run would draw a progress bar."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*HMMCOS, *args], stdout=theirs, stderr=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"} | environment
    )
    os.close(theirs)
    shown = b""
    try:
        while piece := os.read(ours, 4096):
            shown += piece
    except OSError:  # how Linux says that the other end has closed
        pass
    os.close(ours)
    assert process.wait() == 0
    return shown.decode()


def test_help_imports_no_numba():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *HMMCOS[1:], "run", "--help"], capture_output=True, text=True
    )
    assert "click" in imports.stderr
    assert "numba" not in imports.stderr
    assert "numpy" not in imports.stderr


def test_help_and_version(sh):
    assert all("Example" in sh(command, "--help").stdout for command in cli.commands)
    assert sh("--version").stdout == f"hmmcos {hmmcos.__version__}\n"
    assert all(getattr(hmmcos, name).__name__ == name for name in hmmcos.__all__)


def test_init_never_overwrites(sh):
    sh("init", "new")
    sh.write("new/scenarios/casino.yaml", "mine")
    assert "created" not in sh("init", "new").stdout
    assert Path("new/scenarios/casino.yaml").read_text() == "mine"
    sh("run", "new/configs/table1.yaml", "--check")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("nowhere/t.csv", "no folder"),
        ("configs", "suffix"),
        ("t.xlsx", "cannot write that format"),
        ("link.csv", "is an input"),
        ("b.csv", "is an input"),
    ],
)
def test_a_bad_output_is_refused_before_any_trial(sh, monkeypatch, output, cause):
    sh.write("b.csv", "1,0\n0,1\n")
    Path("link.csv").symlink_to(sh.write("x.yaml", "emission: b.csv"))
    monkeypatch.delattr(Task, "run")
    assert cause in sh.refusal("run", sh.write("c.yaml", "scenarios: x.yaml"), "-o", output)


def test_data_is_not_overwritten(sh):
    sh.write("d.csv", "state,symbol\nX,a\n")
    assert "is an input" in sh.refusal("decode", "m.yaml", "d.csv", "-o", "./d.csv")
    assert "is an input" in sh.refusal("fit", "d.csv", "--start", "m.yaml", "-o", "m.yaml")


def test_a_failed_run_leaves_earlier_output_whole(sh):
    sh.write("old.csv", "earlier")
    sh.write("d.txt", "a b\n" * 5000 + "c\n")
    before = set(Path().iterdir())
    sh.refusal("decode", "m.yaml", "d.txt", "-o", "old.csv")
    assert (Path("old.csv").read_text(), set(Path().iterdir())) == ("earlier", before)


def test_outputs_keep_their_mode_and_links(sh):
    Path(sh.write("kept.csv", "")).chmod(0o640)
    Path("link.csv").symlink_to("kept.csv")
    sh("run", "m.yaml", "-o", "link.csv", "-o", "new.json")
    assert Path("kept.csv").read_text().startswith("scenario,")
    assert stat.S_IMODE(Path("kept.csv").stat().st_mode) == 0o640
    assert Path("new.json").stat().st_mode == Path("m.yaml").stat().st_mode


def test_labels_stay_text(sh, awkward):
    shown = {
        name: sh("predict", awkward, "--length", 3, "--format", name).stdout for name in ("table", "markdown", "latex")
    }
    assert all(label in shown["table"] for label in AWKWARD)
    assert all(text in shown["markdown"] for text in (r"\[bold\]", r"a\_b%", r"x\|y", r"\$x\$"))
    assert all(text in shown["latex"] for text in ("{[}bold{]}", r"a\_b\%", r"x\textbar{}y", r"\$x\$", r"\toprule"))
    sh("predict", awkward, "--length", 3, "-o", "p.svg")
    assert set(AWKWARD) <= set(ElementTree.parse("p.svg").getroot().itertext())
    assert "\x1b" not in sh("score", "m.yaml", "-", stdin=">\x1b[31m\nab").stdout


@pytest.mark.parametrize("name", ["d.csv", "d.tsv", "d.txt"])
def test_samples_hold_no_formulas_and_read_back(sh, awkward, name):
    sh("sample", awkward, "-o", name)
    rows = csv.reader(Path(name).read_text().splitlines(), delimiter="\t" if name == "d.tsv" else ",")
    assert not any(cell.startswith("=") for row in rows for cell in row)
    assert sh.rows("evaluate", awkward, name)[0]["accuracy"] == 1
    sh("fit", name, "-o", "f.yaml")
    assert set(hmmcos.load("f.yaml").states) == set(AWKWARD)


@pytest.mark.parametrize(
    "config",
    [
        "scenarios: [{emission: [[1, 0], [0, 1]]}]",
        "scenarios: [{emission: [[1]]}]\nsweep: {length: [1, 100]}",
        "scenarios: m.yaml\nsweep: {decoder: [viterbi, posterior]}",
        "scenarios: m.yaml\nrandom: {count: 110, states: [2, 3]}",
    ],
)
def test_plots_are_written_and_repeatable(sh, config):
    sh("run", sh.write("c.yaml", config), "-o", "p.png", "-o", "p.pdf", "-o", "p.svg", "-o", "again.svg")
    assert (Path("p.png").read_bytes()[:4], Path("p.pdf").read_bytes()[:4]) == (b"\x89PNG", b"%PDF")
    assert Path("p.svg").read_bytes() == Path("again.svg").read_bytes()


def test_missing_extras_are_named_before_any_work(sh, monkeypatch):
    monkeypatch.delattr(Task, "run")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "`plot` extra" in sh.refusal("run", "m.yaml", "-o", "p.png")
    assert "`cluster` extra" in sh.refusal("run", "m.yaml", "--scheduler", "inproc://none")


def test_a_closed_pipe_and_an_ascii_locale(sh, awkward):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [*HMMCOS, "sample", awkward, "--length", "1e6"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:
        assert "雨".encode() in process.stdout.read(4000)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_narrow_terminal_cuts_no_number(sh):
    shown = on_terminal("run", "configs/table2.yaml", COLUMNS="40", NO_COLOR="1")
    assert "\x1b" not in shown
    assert max(map(len, shown.splitlines())) <= 40
    words = {word for word in sh("run", "configs/table2.yaml").stdout.split() if word.strip("-")}
    assert words <= set(shown.replace("†", "").split())
    assert shown.count("†0.043") == 5


def test_labels_are_no_markup_on_a_terminal(sh, awkward):
    shown = on_terminal("predict", awkward, "--length", "3", COLUMNS="120")
    assert all(label in shown for label in (*AWKWARD, "[red]"))


def test_a_terminal_gets_the_summary_of_a_large_study(sh):
    shown = on_terminal("run", sh.write("c.yaml", "random: {count: 60, states: 2}"), NO_COLOR="")
    assert "\x1b[1mc: summary" in shown
    assert "2x2#1" not in shown


def test_it_runs_where_no_cache_can_be_written(sh):
    unwritable = "import tempfile, hmmcos.cli.main as m; tempfile.TemporaryFile = lambda **_: open('/'); m.main()"
    done = subprocess.run([sys.executable, "-c", unwritable, "run", "m.yaml"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (sh("run", "m.yaml").stdout, "")


def test_first_runs_at_once_share_a_compile_cache(sh, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    models = ["m.yaml", "scenarios/cpg_islands.yaml"] * 2
    commands = [["score", model, sh.write(f"{i}.txt", ("ab", "ACGT")[i % 2])] for i, model in enumerate(models)]
    expected = [sh(*command).stdout.encode() for command in commands]
    for _ in ("compiling", "cached"):
        started = [subprocess.Popen([*HMMCOS, *words], stdout=subprocess.PIPE, env=environment) for words in commands]
        assert [process.communicate()[0] for process in started] == expected
    assert len(list(tmp_path.glob("cache/*/*.nbc"))) == 2
    assert not list(tmp_path.glob("cache/*/*.nbi"))
    for share, build in zip((0, 0.5), tmp_path.glob("cache/*/*.nbc"), strict=True):
        os.truncate(build, int(share * build.stat().st_size))
    assert [subprocess.check_output([*HMMCOS, *words], env=environment) for words in commands[:2]] == expected[:2]


def test_numba_switched_off_is_one_line(sh):
    done = subprocess.run(
        [*HMMCOS, "run", "m.yaml"], capture_output=True, text=True, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
    assert (done.returncode, done.stderr.count("\n"), "NUMBA_DISABLE_JIT" in done.stderr) == (2, 1, True)


def test_sigterm_leaves_no_draft(sh):
    sh.write("d.csv", "earlier")
    before = set(Path().iterdir())
    with subprocess.Popen(
        [*HMMCOS, "sample", "m.yaml", "--count", "1e9", "-o", "d.csv"], stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None and not drafts_seen_twice():
            pass
        process.terminate()
        assert process.wait() == 143
    assert (set(Path().iterdir()), Path("d.csv").read_text()) == (before, "earlier")


def drafts_seen_twice():
    """The probe for a writable folder is gone again at once."""
    drafts = set(Path().glob(".hmmcos-*"))
    time.sleep(0.05)
    return drafts & set(Path().glob(".hmmcos-*"))


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_quota_limits_the_threads(files, cpus, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(parallel, "CGROUP", tmp_path)
    monkeypatch.setattr(parallel, "_cpu_quota", parallel._cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert parallel.usable_cpus() == cpus


def test_redirected_files_are_not_replaced(sh):
    command = f"{sys.executable} -m hmmcos score m.yaml -"
    sh.write("d.txt", "a b\n")
    sh.write("log", "earlier\n")
    assert subprocess.run(f"{command} -o d.txt < d.txt", shell=True).returncode == 2
    assert subprocess.run(f"{command} -o /dev/stdout < d.txt >> log; {command} < d.txt >&-", shell=True).returncode == 0
    assert (Path("d.txt").read_text(), Path("log").read_text()[:16]) == ("a b\n", "earlier\nSequence")
