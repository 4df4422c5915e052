"""The one loop that runs trials: in chunks, on any workers, until there are enough or the answer is precise enough."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from hmmcos import costs, limits
from hmmcos.arrays import Floats
from hmmcos.errors import InputError
from hmmcos.intervals import Estimate
from hmmcos.parallel import Workers, threads

FIRST_CHECKPOINT = 128
PRECISION = 0.001
PLENTY_OF_TRIALS = 200_000

# Hears of each amount of work that is done, or turns out not to be needed.
Progress = Callable[[float], None]


def no_progress(work: float) -> None:
    pass


class Statistic(Protocol):
    """What some trials showed. Statistics add up to the same in any order."""

    @property
    def trials(self) -> int: ...

    def __add__(self, other: Self) -> Self: ...


Found = TypeVar("Found", bound=Statistic)


@dataclass(frozen=True)
class PerTrial:
    """A statistic that keeps named figures of every trial, by the first trial of their chunk."""

    trials: int = 0
    chunks: Mapping[int, Mapping[Hashable, Floats]] = field(default_factory=dict)

    @classmethod
    def of(cls, first: int, stop: int, figures: Mapping[Any, Floats]) -> "PerTrial":
        """One chunk, in which each of the figures has an entry for each trial."""
        return cls(stop - first, {first: figures})

    def __add__(self, other: "PerTrial") -> "PerTrial":
        return PerTrial(self.trials + other.trials, {**self.chunks, **other.chunks})

    def __getitem__(self, name: Hashable) -> Floats:
        """In order of trial, as far as this figure was taken."""
        return np.concatenate([figures[name] for _, figures in sorted(self.chunks.items()) if name in figures])


@dataclass(frozen=True)
class Stopping:
    """Stop at `trials`, or as soon as the 95% half-width is within `precision`, but not before `fewest`.

    With `relative`, the half-width must also be within that share of the error rate.
    """

    trials: int = 1000
    precision: float | None = None
    fewest: int = 1
    relative: float | None = None

    def __post_init__(self) -> None:
        limits.require_between("trials", self.trials, 1, limits.TRIALS)
        if self.precision is not None and not 0 < self.precision < 0.5:
            raise InputError("precision is a half-width between 0 and 0.5, such as 0.001 or 0.1%")

    @classmethod
    def within(cls, budget: float, trial_work: float, at_least: int, precision: float = PRECISION) -> "Stopping":
        """A twentieth of the budget is spent in any case: a rule that stops early would miss rare states."""
        trials = int(budget / trial_work)
        return cls(max(at_least, trials), precision, fewest=min(trials // 20, PLENTY_OF_TRIALS))

    def checkpoints(self) -> Iterator[int]:
        """Where precision is judged: 128, 192, 256, 384... Fixed counts keep workers and resuming out of it."""
        count = FIRST_CHECKPOINT
        while self.precision and count < self.trials:
            if count >= self.fewest:
                yield count
            count += 1 << (count.bit_length() - 2)
        yield self.trials

    def is_precise(self, estimate: Estimate) -> bool:
        if self.precision is None or estimate.margin > self.precision:
            return False
        return self.relative is None or estimate.margin <= self.relative * estimate.error_rate


class Experiment(ABC, Generic[Found]):
    """What is done in each trial, and what is counted. Trial i must depend on i alone, not on its chunk."""

    __slots__ = ()

    @property
    @abstractmethod
    def trial_work(self) -> float: ...

    @property
    def chunk_trials(self) -> int:
        return max(1, int(costs.CHUNK / 2 / self.trial_work))

    @abstractmethod
    def nothing(self) -> Found:
        """The statistic of no trials."""

    @abstractmethod
    def run(self, first: int, stop: int) -> Found: ...

    def continued(self, found: Found, stopping: Stopping) -> Self | None:
        """What to run after a checkpoint: itself, a part of itself that is still in doubt, or nothing."""
        return self

    def run_until(self, stopping: Stopping, jobs: int | None, progress: Progress = no_progress) -> Found:
        """By itself, on this many threads."""
        with threads(jobs) as workers:
            return run_trials([self], stopping, workers, progress=progress)[0]


class Chunk(NamedTuple):
    """The trials from `first` to `stop` of the experiment in this row of a study."""

    row: int
    task: Any
    first: int
    stop: int

    @property
    def work(self) -> float:
        return (self.stop - self.first) * self.task.trial_work


class Ledger:
    """Remembers finished chunks. This one forgets them at once; a store keeps them on disk."""

    def saved(self, task: Any) -> Sequence[tuple[int, Any]]:
        """The first trial and statistic of each finished chunk, in order of first trial, longest first."""
        return ()

    def save(self, finished: Iterable[tuple[Chunk, Any]]) -> None:
        pass


class Shard(NamedTuple):
    """Part `number` of `parts`, counting from 1."""

    number: int = 1
    parts: int = 1

    def owns(self, chunk: Chunk, stopping: Stopping) -> bool:
        place = chunk.row
        # Judging precision takes all of a row's trials, so such rows stay whole.
        if not stopping.precision:
            place += chunk.first // chunk.task.chunk_trials
        return place % self.parts == self.number - 1


def _plan(
    row: int, task: Experiment[Found], first: int, stop: int, ledger: Ledger, size: int
) -> Iterator[Chunk | Found]:
    """Covers the trials from `first` to `stop` exactly once, with saved statistics and with chunks to run."""
    for start, found in ledger.saved(task):
        if first <= start and start + found.trials <= stop:
            yield from _chunks(row, task, first, start, size)
            yield found
            first = start + found.trials
    yield from _chunks(row, task, first, stop, size)


def _chunks(row: int, task: Experiment[Found], first: int, stop: int, size: int) -> Iterator[Chunk]:
    """They end at multiples of `size`, so that every run and every shard cuts in the same places."""
    while first < stop:
        end = min(stop, (first // size + 1) * size)
        yield Chunk(row, task, first, end)
        first = end


def run_trials(
    experiments: Sequence[Experiment[Found]],
    stopping: Stopping,
    workers: Workers,
    ledger: Ledger = Ledger(),  # noqa: B008
    shard: Shard = Shard(),  # noqa: B008
    progress: Progress = no_progress,
) -> list[Found]:
    """Each experiment's statistic."""
    totals = [experiment.nothing() for experiment in experiments]
    running = dict(enumerate(experiments))
    if workers.share_the_gil and all(stopping.trials * task.trial_work < costs.CHUNK_OVERHEAD for task in experiments):
        workers = Workers()  # such experiments are mostly Python, for which threads would only queue

    def credit(row: int, found: Found) -> None:
        totals[row] += found
        progress(found.trials * running[row].trial_work)

    def missing(first: int, stop: int) -> Iterator[Chunk]:
        for row, task in running.items():
            for part in _plan(row, task, first, stop, ledger, task.chunk_trials):
                if not isinstance(part, Chunk):
                    credit(row, part)
                elif shard.owns(part, stopping):
                    yield part
                else:
                    progress(part.work)

    done = 0
    for checkpoint in stopping.checkpoints():
        for bundle, results in workers.map(_run_chunks, _bundles(missing(done, checkpoint))):
            ledger.save(zip(bundle, results, strict=True))
            for chunk, found in zip(bundle, results, strict=True):
                credit(chunk.row, found)
        done = checkpoint
        if done == stopping.trials:
            break
        for row, task in list(running.items()):
            is_ours = totals[row].trials == done
            rest = task.continued(totals[row], stopping) if is_ours else None
            if rest:
                running[row] = rest
            else:
                del running[row]
                progress((stopping.trials - done) * task.trial_work)
    return totals


def trials_to_run(row: int, task: Experiment[Found], stopping: Stopping, ledger: Ledger, shard: Shard) -> int:
    """The most trials of this row that `run_trials` would run."""
    size = task.chunk_trials if shard.parts > 1 else stopping.trials
    saved, missing, done = task.nothing(), 0, 0
    for checkpoint in stopping.checkpoints():
        for part in _plan(row, task, done, checkpoint, ledger, size):
            if not isinstance(part, Chunk):
                saved += part
            elif shard.owns(part, stopping):
                missing += part.stop - part.first
        done = checkpoint
        if saved.trials == done and not task.continued(saved, stopping):
            break
    return missing


def _bundles(chunks: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    """Small chunks travel together, so that a study of tiny tasks does not pay a round trip for each."""
    bundle, work = [], 0.0
    for chunk in chunks:
        bundle.append(chunk)
        work += costs.CHUNK_OVERHEAD + chunk.work
        if work >= costs.CHUNK / 2:
            yield bundle
            bundle, work = [], 0.0
    if bundle:
        yield bundle


def _run_chunks(bundle: list[Chunk]) -> list[Any]:
    return [chunk.task.run(chunk.first, chunk.stop) for chunk in bundle]
