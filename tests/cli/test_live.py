"""`decode --steps --lag` on a pipe: rows come as they are decided, and are those of a file."""

import csv
import io
import os
import queue
import subprocess
import sys
import threading
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from hmmcos import HMM
from hmmcos.cli.main import cli
from hmmcos.data import formats
from hmmcos.data.reading import read_batches
from hmmcos.data.tables import Extras
from hmmcos.inference.decoders import LiveDecoder

ROOT = Path(__file__).parents[2]
CASINO, PATIENCE = ROOT / "scenarios/casino.yaml", 120
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs FIFOs")

TWO = "states: [a, b]\ninitial: [0.5, 0.5]\n"
SYMBOLS = "symbols: [x, y]\nemission: [[0.8, 0.2], [0.3, 0.7]]\n"
MODELS = {
    "plain": TWO + "transition: [[0.9, 0.1], [0.2, 0.8]]\n" + SYMBOLS,
    "ending": TWO + "transition: [[0.89, 0.1], [0.1, 0.6]]\nfinal: [0.01, 0.3]\n" + SYMBOLS,
    "sinking": TWO + "transition: [[1, 0], [0, 1]]\nsymbols: [x, y]\nemission: [[1, 1.0e-90], [1.0e-90, 1]]\n",
    "strict": TWO + "transition: [[1, 0], [0, 1]]\nsymbols: [x, y]\nemission: [[1, 0], [0, 1]]\n",
}


@contextmanager
def decoding(source, *options):
    """Yields the process, and a function that waits for its next line."""
    command = [sys.executable, "-m", "hmmcos", "decode", CASINO, source, "--steps", *options]
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, bufsize=1, cwd=ROOT, env=environment) as process:
        lines = queue.Queue()
        reader = threading.Thread(target=lambda: [*map(lines.put, process.stdout)])
        reader.start()
        try:
            yield process, lambda: lines.get(timeout=PATIENCE)
        finally:
            process.kill()
            reader.join()


def test_a_row_comes_back_after_its_lag():
    with decoding("-", "--lag", "1", "--format", "csv") as (process, line):
        process.stdin.write("time,symbol\n10,6\n11,6\n")
        assert line() == "sequence,position,time,symbol,state,probability\n"
        assert line().startswith("1,1,10,6,loaded,")
        process.stdin.write("12,?\n")
        assert line().startswith("1,2,11,6,loaded,")
        process.stdin.close()
        assert line().startswith("1,3,12,,loaded,")
        assert process.wait(PATIENCE) == 0


def test_a_table_from_a_fifo(tmp_path):
    os.mkfifo(tmp_path / "rolls")
    with (
        decoding(tmp_path / "rolls", "--lag", "0", "--columns", "symbol") as (_, line),
        open(os.open(tmp_path / "rolls", os.O_RDWR), "w", buffering=1) as fifo,
    ):
        fifo.write("6\n")
        assert [line(), line(), line()][2].split() == ["1", "1", "6", "loaded", "0.7500"]
        fifo.write("6\n")
        assert line().split()[:2] == ["1", "2"]


@pytest.fixture
def decode(tmp_path, monkeypatch):
    """Decodes text as a file, or as a pipe on which it arrives so many lines at a time."""

    def run(model, text, *options, at_once=None):
        (tmp_path / "model.yaml").write_text(MODELS.get(model, model))
        lines = text.splitlines(keepends=True)
        monkeypatch.setattr(formats, "is_pipe", lambda _: bool(at_once))
        parts = ("".join(lines[at : at + at_once]) for at in range(0, len(lines), at_once or 1))
        monkeypatch.setattr(formats, "_arrivals", lambda _: parts)
        arguments = ["decode", str(tmp_path / "model.yaml"), "-", "--steps", "--format", "csv", *map(str, options)]
        return CliRunner().invoke(cli, arguments, input=text, catch_exceptions=False)

    return run


def assert_same_rows(live, file):
    assert (live.exit_code, file.exit_code, live.stderr) == (0, 0, file.stderr)
    got, wanted = (list(csv.DictReader(io.StringIO(result.stdout))) for result in (live, file))
    figures = [[float(row.pop("probability")) for row in rows] for rows in (got, wanted)]
    assert got == wanted
    np.testing.assert_allclose(*figures, atol=1e-11)


@pytest.mark.parametrize("at_once", [1, 2, 7, 1000])
@pytest.mark.parametrize("lag", [0, 1, 4])
@pytest.mark.parametrize("model", ["plain", "ending", "sinking"])
def test_rows_are_those_of_a_file(decode, model, lag, at_once, tiny_windows):
    random, text = np.random.default_rng(lag), "A log\n\nsubject,sequence,time,symbol\n"
    for s, length in enumerate([1, 40, 2, 5, 1, 12]):
        times = np.arange(length) + 500 * np.searchsorted([4, 9, 10, 11], np.arange(length), "right")
        symbols = np.sort(random.choice(["x", "y"], length)) if s == 1 else random.choice(["x", "y", "?"], length)
        text += "".join(f"p{s // 2},{s},{time},{symbol}\n" for time, symbol in zip(times, symbols, strict=True))
    assert_same_rows(decode(model, text, "--lag", lag, at_once=at_once), decode(model, text, "--lag", lag))


@pytest.mark.parametrize(
    "text",
    [
        "x y y\n\n# more\nxxy\ny\n",
        "symbol\nx\n?\ny\ny",
        "time\tsymbol\n1\tx\n2\tx\n" + "\ty\n" * 120 + "123\tx\n",
        "date,time,symbol\n" + "".join(f"2020-01-01,{time},x\n" for time in ("12:00", "12:01", "", "12:03", "12:04")),
    ],
    ids=["text", "one column", "unknown times", "an unknown clock"],
)
def test_other_shapes_of_data(decode, text):
    assert_same_rows(decode("ending", text, "--lag", 1, at_once=1), decode("ending", text, "--lag", 1))


def test_numbers_are_spelt_as_in_a_file(decode):
    model = (ROOT / "scenarios/machine.yaml").read_text()
    text = "vibration,knocks\n1,2\n1.5,?\n?,0\n2.0,1\n"
    assert_same_rows(decode(model, text, "--lag", 2, at_once=1), decode(model, text, "--lag", 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,symbol\n1,x\n2,x\n3,x\n1,x\n", "runs backwards"),
        ("symbol\nx\nx\nx\nx\ny\n", "impossible under the model at position 5"),
        ("x\nx\nx\n", "look like single steps"),
    ],
)
def test_errors_are_those_of_a_file(decode, text, message):
    live, file = (decode("strict", text, "--lag", 1, at_once=at_once) for at_once in (1, None))
    assert (live.exit_code, live.stderr) == (2, file.stderr)
    assert message in live.stderr


def test_memory_does_not_grow(tmp_path, monkeypatch):
    hmm, path = HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]], symbols=["x", "y"]), tmp_path / "in"
    path.write_text("x")
    monkeypatch.setattr(formats, "is_pipe", lambda _: True)

    def peak(arrivals):
        monkeypatch.setattr(formats, "_arrivals", lambda _: iter(["symbol\n", *["x\ny\n" * 5000] * arrivals]))
        live = LiveDecoder(hmm, 3)
        tracemalloc.start()
        batches = read_batches(hmm, [path], Extras(delay=live.delay))
        steps = sum(len(states) for batch in batches for _, states, _ in live.decided(batch.data, batch.is_open))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert steps == 10_000 * arrivals
        return most

    peak(1)
    assert peak(100) < 1.5 * peak(5)


def test_a_short_first_interval_makes_no_gap(decode):
    text = "time,symbol\n0,x\n0.001,x\n1,y\n2,x\n3,y\n"
    assert_same_rows(decode("plain", text, "--lag", 1, at_once=1), decode("plain", text, "--lag", 1))
