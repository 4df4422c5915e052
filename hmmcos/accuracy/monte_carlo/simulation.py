"""Runs tasks as chunks of trials on any workers, until they have enough trials or are precise enough."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hmmcos import costs, limits
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.errors import InputError
from hmmcos.inference.decoders import decoder_named
from hmmcos.intervals import Estimate, Tally
from hmmcos.model.alignment import aligned_with
from hmmcos.model.hmm import HMM
from hmmcos.parallel import Workers, threads

FIRST_CHECKPOINT = 128


@dataclass(frozen=True)
class Stopping:
    """Stop at `trials`, or as soon as the 95% half-width is within `precision`, but not before `fewest`."""

    trials: int = 1000
    precision: float | None = None
    fewest: int = 1

    def __post_init__(self) -> None:
        limits.require_between("trials", self.trials, 1, limits.TRIALS)
        if self.precision is not None and not 0 < self.precision < 0.5:
            raise InputError("precision is a half-width between 0 and 0.5, such as 0.001 or 0.1%")

    def checkpoints(self) -> Iterator[int]:
        """Where precision is judged: 128, 192, 256, 384... Fixed counts keep workers and resuming out of it."""
        count = FIRST_CHECKPOINT
        while self.precision and count < self.trials:
            if count >= self.fewest:
                yield count
            count += 1 << (count.bit_length() - 2)
        yield self.trials

    def is_precise(self, task: Task, tally: Tally) -> bool:
        return self.precision is not None and task.estimate(tally).margin <= self.precision


class Chunk(NamedTuple):
    row: int
    task: Task
    first: int
    stop: int


class Ledger:
    """Remembers finished chunks. This one forgets them at once; a store keeps them on disk."""

    def saved(self, task: Task) -> Sequence[tuple[int, Tally]]:
        """The first trial and tally of each finished chunk, in order of first trial, longest first."""
        return ()

    def save(self, finished: Iterable[tuple[Chunk, Tally]]) -> None:
        pass


class Shard(NamedTuple):
    """Part `number` of `parts`, counting from 1."""

    number: int = 1
    parts: int = 1

    def owns(self, chunk: Chunk, stopping: Stopping) -> bool:
        # Judging precision takes all of a row's trials, so such rows are dealt out whole.
        place = chunk.row + (0 if stopping.precision else chunk.first // chunk.task.chunk_trials)
        return place % self.parts == self.number - 1


def plan(row: int, task: Task, first: int, stop: int, ledger: Ledger, cut: bool = True) -> Iterator[Chunk | Tally]:
    """Covers the trials from `first` to `stop` exactly once, with saved tallies and (`cut`) chunks to run."""
    size = task.chunk_trials if cut else stop
    usable = [(start, tally) for start, tally in ledger.saved(task) if start + tally.trials <= stop]
    for start, tally in [*usable, (stop, Tally())]:
        while first < start:
            end = min(start, (first // size + 1) * size)
            yield Chunk(row, task, first, end)
            first = end
        if start == first and tally.trials:
            yield tally
            first += tally.trials


def run_tasks(
    tasks: Sequence[Task],
    stopping: Stopping,
    workers: Workers,
    ledger: Ledger = Ledger(),  # noqa: B008
    shard: Shard = Shard(),  # noqa: B008
    progress: Callable[[float], None] = lambda work: None,
) -> list[Tally]:
    """Each task's tally. `progress` hears of all work that is done or turns out not to be needed."""
    tallies = [Tally()] * len(tasks)
    if workers.share_the_gil and all(stopping.trials * task.trial_work < costs.CHUNK_OVERHEAD for task in tasks):
        workers = Workers()  # such tasks are mostly Python, for which threads would only queue

    def credit(row: int, tally: Tally) -> None:
        tallies[row] += tally
        progress(tally.trials * tasks[row].trial_work)

    def missing(rows: list[int], first: int, stop: int) -> Iterator[Chunk]:
        for row in rows:
            for part in plan(row, tasks[row], first, stop, ledger):
                if isinstance(part, Tally):
                    credit(row, part)
                elif shard.owns(part, stopping):
                    yield part
                else:
                    progress((part.stop - part.first) * part.task.trial_work)

    rows, done = list(range(len(tasks))), 0
    for checkpoint in stopping.checkpoints():
        for bundle, results in workers.map(run_chunks, bundles(missing(rows, done, checkpoint))):
            ledger.save(zip(bundle, results, strict=True))
            for chunk, tally in zip(bundle, results, strict=True):
                credit(chunk.row, tally)
        done, unfinished = checkpoint, []
        for row in rows:
            if tallies[row].trials == done and not stopping.is_precise(tasks[row], tallies[row]):
                unfinished.append(row)
            else:
                progress((stopping.trials - done) * tasks[row].trial_work)
        rows = unfinished
    return tallies


def trials_to_run(row: int, task: Task, stopping: Stopping, ledger: Ledger, shard: Shard) -> int:
    """The most trials of this task that `run_tasks` would run."""
    saved, missing, done = Tally(), 0, 0
    for checkpoint in stopping.checkpoints():
        for part in plan(row, task, done, checkpoint, ledger, cut=shard.parts > 1):
            if isinstance(part, Tally):
                saved += part
            elif shard.owns(part, stopping):
                missing += part.stop - part.first
        done = checkpoint
        if saved.trials == done and stopping.is_precise(task, saved):
            break
    return missing


def bundles(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Small chunks travel together, so that a study of tiny tasks does not pay a round trip for each."""
    bundle, work = [], 0.0
    for chunk in chunks:
        bundle.append(chunk)
        work += costs.CHUNK_OVERHEAD + (chunk.stop - chunk.first) * chunk.task.trial_work
        if work >= costs.CHUNK:
            yield bundle
            bundle, work = [], 0.0
    if bundle:
        yield bundle


def run_chunks(bundle: list[Chunk]) -> list[Tally]:
    return [chunk.task.run(chunk.first, chunk.stop) for chunk in bundle]


@dataclass(frozen=True)
class Simulation(Estimate):
    trials: int


def simulate(
    hmm: HMM,
    trials: int = 1000,
    length: int = 15,
    seed: int = 0,
    *,
    decoder: str | None = None,
    lag: int | None = None,
    decode_with: HMM | None = None,
    precision: float | None = None,
    jobs: int | None = None,
) -> Simulation:
    """Sample `trials` sequences, decode them, and report the share of positions that are right."""
    task = Task(
        hmm, aligned_with(decode_with, hmm) if decode_with else hmm, length, decoder_named(decoder, lag=lag), seed
    )
    with threads(jobs) as workers:
        [tally] = run_tasks([task], Stopping(trials, precision), workers)
    return Simulation(**vars(task.estimate(tally)), trials=tally.trials)
