"""Learning chromatin states and segmenting a genome, beside ChromHMM on its own sample data."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

from benchmarks.measure import HMMCOS, figure, process, ratio, table

# Where Debian's chromhmm-example puts them.
EXAMPLES = Path("/usr/share/doc/chromhmm/examples")
STATES, SEEDS = 10, range(5)


def chromatin(scratch: Path) -> None:
    files = sorted(EXAMPLES.glob("SAMPLEDATA_HG18/*_binary.txt.gz"))
    if not (files and shutil.which("ChromHMM")):
        print("\nChromHMM is skipped: it needs Debian's chromhmm and chromhmm-example.")
        return
    quiet = "-noautoopen", "-nobrowser", "-noenrich", "-noimage"
    learn = ["ChromHMM", "LearnModel", "-p", "2", *quiet, "-l", EXAMPLES / "CHROMSIZES/hg18.txt"]
    start = time.perf_counter()
    subprocess.run([*learn, files[0].parent, scratch / "theirs", str(STATES), "hg18"], check=True, capture_output=True)
    theirs = time.perf_counter() - start
    reached = float(re.split(r"\s", (scratch / f"theirs/model_{STATES}.txt").read_text())[3])
    rows = [["ChromHMM", f"{reached:,.0f}", figure(theirs), "", ""]]
    for seed in SEEDS:
        model = scratch / "states.json"
        uses = [process(*HMMCOS, "fit", *files, "--states", STATES, "--seed", seed, "-o", model, runs=1)]
        uses += [process(*HMMCOS, "decode", model, file, "-o", scratch / "states.bed", runs=1) for file in files]
        seconds, ours = sum(use.seconds for use in uses), json.loads(model.read_text())["fitted"]["log_likelihood"]
        memory = f"{max(use.megabytes for use in uses):,.0f}"
        rows.append([f"hmmcos, seed {seed}", f"{ours:,.0f}", figure(seconds), memory, ratio(theirs / seconds)])
    table(f"Fitting {STATES} chromatin states and segmenting", ["", "Log-likelihood", "Seconds", "MB", "Ratio"], rows)
