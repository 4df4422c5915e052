"""Whole processes: time and peak memory."""

import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

import hmmcos
from benchmarks.measure import (
    HMMCOS,
    ROOT,
    Usage,
    figure,
    graph_model,
    numeric_model,
    process,
    random_model,
    ratio,
    table,
)
from hmmcos import HMM, Channel

CPG, CASINO = ROOT / "scenarios/cpg_islands.yaml", ROOT / "scenarios/casino.yaml"
SCRIPT = [sys.executable, "benchmarks/hmmlearn_scripts.py"]


def processes(scratch: Path) -> None:
    def row(name: str, ours: Usage, theirs: Usage) -> list[str]:
        return [name, _usage(ours), _usage(theirs), ratio(theirs.seconds / ours.seconds)]

    def rows() -> Iterator[list[str]]:
        script, run = process(*SCRIPT, "table", "scenarios/paper_3x3.yaml"), [*HMMCOS, "run", "configs/table1.yaml"]
        yield row("Table 1", process(*run), script)
        yield row("Table 1, first run", process(*run, runs=1, NUMBA_CACHE_DIR=str(scratch / "cold")), script)
        hmm, fasta = hmmcos.load(CPG), _genome(scratch, 10**7)
        arrays = dict(zip(("names", "group_of"), hmm.grouping(), strict=True))
        np.savez(scratch / "cpg.npz", initial=hmm.initial, transition=hmm.transition, emission=hmm.emission, **arrays)
        ours = process(*HMMCOS, "decode", CPG, fasta, "-o", scratch / "ours.bed")
        theirs = process(*SCRIPT, "bed", scratch / "cpg.npz", fasta, scratch / "theirs.bed")
        assert np.mean(_bases(scratch / "ours.bed") == _bases(scratch / "theirs.bed")) > 0.9999  # but for ties
        yield row("10 million bases to BED, 8 states", ours, theirs)

    table("Whole processes", ["", "hmmcos", "hmmlearn script", "Ratio"], rows())


def budgets(scratch: Path) -> None:
    def saved(hmm: HMM) -> Path:
        hmmcos.save(hmm, path := scratch / f"{hmm.digest.hex()}.yaml")
        return path

    def study(models: int) -> list[object]:
        (config := scratch / f"{models}.yaml").write_text(f"random: {{count: {models}, states: 4}}")
        return ["run", config, "-o", scratch / "rows.csv"]

    def sampled(model: Path, count: int, length: int, name: str) -> list[object]:
        return ["sample", model, "--count", count, "--length", length, "-o", scratch / name]

    marks = np.random.default_rng(0).beta(0.2, 0.4, (6, 18)).clip(0.001, 0.97)
    channels = [Channel(f"mark{c}", np.stack([1 - on, on], axis=1)) for c, on in enumerate(marks)]
    chromatin = saved(random_model(18, 2, stay=0.85).replace(channels=channels))
    words, sensors = saved(random_model(17, 5000)), saved(numeric_model(4, 4, "Gaussian"))
    dense, sparse = saved(random_model(2000, 4)), saved(graph_model(np.random.default_rng(0).choice(2000, (2000, 3))))
    steps, signals, fitted = scratch / "steps.csv", scratch / "signals.csv", scratch / "fitted.yaml"
    numeric = [word for c in range(4) for word in ("--gaussian", f"c{c}")]
    models = {f"{n} states x {m:,} symbols": saved(random_model(n, m, 0.9)) for n, m in ((3, 3), (20, 20))}
    models |= {"4 states x 4 Gaussian channels": sensors, "2,000 sparse states": sparse, "2,000 dense states": dense}
    commands = {f"predict, {name}, length 1,000": ["predict", file, "--length", 1000] for name, file in models.items()}
    commands |= {
        "predict --trained-on 1000, the casino": ["predict", CASINO, "--length", 300, "--trained-on", 1000],
        "run, 10,000 random 4-state models": study(10_000),
        "run, 100,000 of them": study(100_000),
        "advise, 18 states x 6 binary channels": ["advise", chromatin],
        "advise --keep 3, the same": ["advise", chromatin, "--keep", 3],
        "decode, 100 million bases to BED": ["decode", CPG, _genome(scratch, 10**8), "-o", scratch / "large.bed"],
        "sample, 10 million steps, 17 states x 5,000 symbols": sampled(words, 500_000, 20, steps.name),
        "score them": ["score", words, steps],
        "evaluate them": ["evaluate", words, steps],
        "fit them by counting, with 5 folds": ["fit", steps, "-o", fitted],
        "sample, a million steps, 4 Gaussian channels": sampled(sensors, 100, 10_000, signals.name),
        "decode them with --lag 5": ["decode", sensors, signals, "--lag", 5, "-o", scratch / "paths.csv"],
        "advise on them with --data": ["advise", sensors, "--data", signals],
        "fit them with --states 4": ["fit", signals, *numeric, "--states", 4, "-o", fitted],
    }
    rows = ([name, _usage(process(*HMMCOS, *arguments, runs=2))] for name, arguments in commands.items())
    loading = process(sys.executable, "-c", f"import hmmcos; hmmcos.load({str(dense)!r})")
    table(
        "Commands", ["", "Time and memory"], chain(rows, [["Python, loading the 2,000 dense states", _usage(loading)]])
    )


def jobs(scratch: Path) -> None:
    def sampled(states: int, channels: int, steps: int) -> tuple[Path, Path]:
        model, data = scratch / f"{channels}.yaml", scratch / f"{channels}x{steps}.csv"
        hmmcos.save(numeric_model(states, channels, "Gaussian"), model)
        process(*HMMCOS, "sample", model, "--count", 10, "--length", steps // 10, "-o", data, runs=1)
        return model, data

    hmmcos.save(random_model(200, 20, stay=0.9), sticky := scratch / "sticky.yaml")
    commands: dict[str, list[object]] = {"predict, 200 sticky states": ["predict", sticky]}
    for channels in (100, 250):
        model, data = sampled(7, channels, 10_000)
        commands[f"advise --data --folds 5, {channels} channels"] = ["advise", model, "--data", data, "--folds", 5]
    for steps in (5000, 500_000):
        arguments = sampled(4, 3, steps)[1], "--gaussian", "c*", "--states", "2-8", "-o", scratch / "fitted.yaml"
        commands[f"fit --states 2-8, {steps:,} steps of 3 channels"] = ["fit", *arguments]
    rows = ([name, _usage(process(*HMMCOS, *arguments, runs=2))] for name, arguments in commands.items())
    table("Whole jobs", ["", "Time and memory"], rows)


def live(scratch: Path) -> None:
    hmmcos.save(hmm := numeric_model(7, 4, "Gaussian"), model := scratch / "live.yaml")
    lines = [",".join(map(str, step)) + "\n" for step in hmmcos.sample(hmm, length=1000).symbols[0]]
    command = [*HMMCOS, "decode", model, "-", "--steps", "--lag", "2", "--format", "csv"]
    waits = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as child:
        child.stdin.writelines([",".join(hmm.column_names) + "\n", *lines[:3]])
        child.stdout.readline(), child.stdout.readline()
        for line in lines[3:]:
            start = time.perf_counter()
            child.stdin.write(line)
            child.stdout.readline()
            waits.append(1000 * (time.perf_counter() - start))
        child.communicate()
    row = ["7 states x 4 Gaussian channels, --lag 2", *map(figure, np.quantile(waits, [0.5, 0.99]))]
    table("Live decoding: milliseconds from a row in to a row out", ["", "Median", "99th percentile"], [row])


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
