"""Whole processes: time and peak memory."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import hmmcos
from benchmarks.measure import HMMCOS, ROOT, Usage, figure, process, random_model, ratio, table, timed
from hmmcos import HMM, Channel
from hmmcos.files.data.reader import DataFiles
from hmmcos.inference.decoding import decode_data
from hmmcos.model import chains
from hmmcos.report.columns import Labelled

CPG = ROOT / "scenarios/cpg_islands.yaml"
SCRIPT = [sys.executable, "benchmarks/hmmlearn_scripts.py"]


def processes(scratch: Path) -> None:
    def row(name: str, ours: Usage, theirs: Usage, target: float) -> list[str]:
        return [name, _usage(ours), _usage(theirs), ratio(theirs.seconds / ours.seconds, target)]

    def rows() -> Iterator[list[str]]:
        script, run = process(*SCRIPT, "table", "scenarios/paper_3x3.yaml"), [*HMMCOS, "run", "configs/table1.yaml"]
        yield row("Table 1", process(*run), script, 4)
        yield row("Table 1, first run", process(*run, runs=1, NUMBA_CACHE_DIR=str(scratch / "cold")), script, 0.5)
        hmm, fasta = hmmcos.load(CPG), _genome(scratch, 10**7)
        arrays = dict(zip(("names", "group_of"), hmm.grouping(), strict=True))
        np.savez(scratch / "cpg.npz", initial=hmm.initial, transition=hmm.transition, emission=hmm.emission, **arrays)
        ours = process(*HMMCOS, "decode", CPG, fasta, "-o", scratch / "ours.bed")
        theirs = process(*SCRIPT, "bed", scratch / "cpg.npz", fasta, scratch / "theirs.bed")
        assert np.mean(_bases(scratch / "ours.bed") == _bases(scratch / "theirs.bed")) > 0.9999  # but for ties
        yield row("10 million bases to BED, 8 states", ours, theirs, 2)

    table("Whole processes", ["", "hmmcos", "hmmlearn script", "Ratio"], rows())


def budgets(scratch: Path, advise_model: Path | None) -> None:
    def saved(hmm: HMM) -> Path:
        hmmcos.save(hmm, path := scratch / f"{hmm.digest.hex()}.yaml")
        return path

    def study(models: int) -> list[object]:
        (config := scratch / f"{models}.yaml").write_text(f"random: {{count: {models}, states: 4}}")
        return ["run", config, "-o", scratch / "rows.csv"]

    marks = np.random.default_rng(0).beta(0.2, 0.4, (6, 18)).clip(0.001, 0.97)
    channels = [Channel(f"mark{c}", np.stack([1 - on, on], axis=1)) for c, on in enumerate(marks)]
    sensors = advise_model or saved(random_model(18, 2, stay=0.85).replace(channels=channels))
    large, steps, genome = saved(random_model(17, 5000)), scratch / "steps.csv", _genome(scratch, 10**8)
    commands = {
        f"predict, {n} states x {m:,} symbols, length 1,000": [
            "predict",
            saved(random_model(n, m, 0.9)),
            "--length",
            1000,
        ]
        for n, m in ((2, 4), (3, 3), (6, 6), (20, 20), (17, 5000))
    } | {
        "predict, the casino at four lengths": ["predict", "scenarios/casino.yaml"],
        "run, 10,000 random 4-state models": study(10_000),
        "run, 100,000 of them": study(100_000),
        f"advise, {advise_model.stem if advise_model else '18 states x 6 binary channels'}": ["advise", sensors],
        "decode, 100 million bases to BED": ["decode", CPG, genome, "-o", scratch / "large.bed"],
        "sample, a million steps, 2 MB model": ["sample", large, "--count", 50_000, "--length", 20, "-o", steps],
        "score them": ["score", large, steps],
        "decode them to JSON": ["decode", large, steps, "--format", "json"],
        "evaluate them": ["evaluate", large, steps],
        "fit them by counting": ["fit", steps, "-o", scratch / "fitted.yaml"],
        "sample ten million steps": ["sample", large, "--count", 500_000, "--length", 20, "-o", steps],
        "score those": ["score", large, steps],
        "run, a 2 MB model": ["run", large],
        "run, a 20 MB model": ["run", saved(random_model(17, 50_000))],
    }
    rows = ([name, _usage(process(*HMMCOS, *words, runs=2))] for name, words in commands.items())
    table("Commands, compiled code cached", ["", "Time and memory"], rows)
    hmm = hmmcos.load(CPG)
    reading = timed(lambda: DataFiles([genome]).whole(hmm, with_states=False))
    decoding = timed(partial(decode_data, hmm, reading.answer.data, "viterbi"))
    writing = timed(partial(Labelled(decoding.answer.path, hmm.states, hmm.grouping()).runs, by_group=True))
    parts = (figure(part.seconds) for part in (reading, decoding, writing))
    print("\nOf the 100 million bases: {} s reading, {} s decoding, {} s finding the segments.".format(*parts))


def exact() -> None:
    paper = [hmmcos.load(ROOT / "scenarios/paper_4x4.yaml", f"4({i})") for i in range(1, 11)]
    small = [hmmcos.load(ROOT / "scenarios/paper_3x3.yaml", f"3({i})") for i in range(1, 11)]
    cases = {
        f"Slowest of the paper's {n}x{n} matrices, sticky, length 15": [
            (hmm.replace(transition=chains.sticky(n, stay)), 15) for hmm in models for stay in (0.6, 0.9, 0.99)
        ]
        for n, models in ((3, small), (4, paper))
    } | {"The casino, length 300": [(hmmcos.load(ROOT / "scenarios/casino.yaml"), 300)]}

    def seconds(hmm: HMM, length: int) -> float:
        found = timed(partial(hmmcos.predict, hmm, length), patience=0)
        assert found.answer.method == "exact"
        return found.seconds

    rows = ([name, figure(max(seconds(*case) for case in group))] for name, group in cases.items())
    table("The exact method", ["", "Seconds"], rows)


def _usage(usage: Usage) -> str:
    return f"{figure(usage.seconds)} s, {usage.megabytes:,.0f} MB"


def _genome(scratch: Path, bases: int) -> Path:
    symbols = hmmcos.sample(hmmcos.load(CPG), length=bases).symbols.reshape(-1, 50)
    lines = np.full((len(symbols), 51), ord("\n"), np.uint8)
    lines[:, :50] = np.frombuffer(b"ACGT", np.uint8)[symbols]
    (path := scratch / f"{bases}.fa").write_bytes(b">chr\n" + lines.tobytes())
    return path


def _bases(bed: Path) -> np.ndarray:
    fields = [line.split() for line in bed.read_text().splitlines()]
    return np.repeat([name == "island" for *_, name in fields], [int(end) - int(start) for _, start, end, _ in fields])
