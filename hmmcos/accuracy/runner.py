"""Running trials: in chunks, on any workers, until there are enough or the answer is precise enough."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hmmcos import costs, limits
from hmmcos.accuracy.trials import Task
from hmmcos.errors import InputError
from hmmcos.inference.decoders import decoder_named
from hmmcos.intervals import Estimate, Tally
from hmmcos.model.hmm import HMM, aligned_with
from hmmcos.model.lengths import chosen_length
from hmmcos.parallel import Result, Workers, threads

FIRST_CHECKPOINT = 128
PRECISION = 0.001
PLENTY_OF_TRIALS = 200_000

# Hears of each amount of work that is done, or turns out not to be needed.
Progress = Callable[[float], None]


def no_progress(work: float) -> None:
    pass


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
            raise InputError("precision is a 95% margin between 0 and 0.5, such as 0.001 or 0.1%")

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


def in_chunks(
    run: Callable[[int, int], Result], first: int, stop: int, trial_work: float, jobs: int | None, setup: float = 0
) -> Iterator[Result]:
    """`run(first, stop)` for each chunk of these trials, in order, on threads. Each call has `setup` work to do.

    Trial i must depend on i alone, not on its chunk.
    """
    size = max(1, int(max(costs.CHUNK / 2, 10 * setup) / trial_work))
    with threads(jobs) as workers:
        for _, result in workers.map(lambda start: run(start, min(stop, start + size)), range(first, stop, size)):
            yield result


class Chunk(NamedTuple):
    """The trials from `first` to `stop` of the task in this row of a study."""

    row: int
    task: Task
    first: int
    stop: int

    @property
    def work(self) -> float:
        return (self.stop - self.first) * self.task.trial_work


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
        place = chunk.row
        # Judging precision takes all of a row's trials, so such rows stay whole.
        if not stopping.precision:
            place += chunk.first // chunk.task.chunk_trials
        return place % self.parts == self.number - 1


def _plan(row: int, task: Task, first: int, stop: int, ledger: Ledger, size: int) -> Iterator[Chunk | Tally]:
    """Covers the trials from `first` to `stop` exactly once, with saved tallies and with chunks to run."""
    for start, found in ledger.saved(task):
        if first <= start and start + found.trials <= stop:
            yield from _chunks(row, task, first, start, size)
            yield found
            first = start + found.trials
    yield from _chunks(row, task, first, stop, size)


def _chunks(row: int, task: Task, first: int, stop: int, size: int) -> Iterator[Chunk]:
    """They end at multiples of `size`, so that every run and every shard cuts in the same places."""
    while first < stop:
        end = min(stop, (first // size + 1) * size)
        yield Chunk(row, task, first, end)
        first = end


def run_trials(
    tasks: Sequence[Task],
    stopping: Stopping,
    workers: Workers,
    ledger: Ledger = Ledger(),  # noqa: B008
    shard: Shard = Shard(),  # noqa: B008
    progress: Progress = no_progress,
) -> list[Tally]:
    """Each task's tally."""
    totals = [Tally()] * len(tasks)
    running = dict(enumerate(tasks))
    if workers.share_the_gil and all(stopping.trials * task.trial_work < costs.CHUNK_OVERHEAD for task in tasks):
        workers = Workers()  # such tasks are mostly Python, for which threads would only queue

    def credit(row: int, found: Tally) -> None:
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
            if not is_ours or stopping.is_precise(task.estimate(totals[row])):
                del running[row]
                progress((stopping.trials - done) * task.trial_work)
    return totals


def trials_to_run(row: int, task: Task, stopping: Stopping, ledger: Ledger, shard: Shard) -> int:
    """The most trials of this row that `run_trials` would run."""
    size = task.chunk_trials if shard.parts > 1 else stopping.trials
    saved, missing, done = Tally(), 0, 0
    for checkpoint in stopping.checkpoints():
        for part in _plan(row, task, done, checkpoint, ledger, size):
            if not isinstance(part, Chunk):
                saved += part
            elif shard.owns(part, stopping):
                missing += part.stop - part.first
        done = checkpoint
        if saved.trials == done and stopping.is_precise(task.estimate(saved)):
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


def _run_chunks(bundle: list[Chunk]) -> list[Tally]:
    return [chunk.task.run(chunk.first, chunk.stop) for chunk in bundle]


def tally_of(task: Task, stopping: Stopping, jobs: int | None) -> Tally:
    """One task by itself, on this many threads."""
    with threads(jobs) as workers:
        return run_trials([task], stopping, workers)[0]


@dataclass(frozen=True, repr=False)
class Simulation(Estimate):
    """An accuracy, with the 95% interval that this many `trials` give."""

    trials: int


def simulate(
    hmm: HMM,
    trials: int = 1000,
    length: int | None = None,
    seed: int = 0,
    *,
    decoder: str | None = None,
    lag: int | None = None,
    decode_with: HMM | None = None,
    precision: float | None = None,
    jobs: int | None = None,
) -> Simulation:
    """Sample `trials` sequences of `length` steps, decode them, and give the share of steps that are right.

    `length` is 15 by default. For a model with `final` it is a cap, by default one that almost no sequence reaches.
    `decoder` is "viterbi" or "posterior", and `lag` decides each step by posterior, that many steps late.
    `decode_with` is the model that decodes, if it is not `hmm`. With `precision`, the trials stop as soon as the 95%
    half-width is within it. The result depends on `seed`, and never on the number of threads, `jobs`.
    """
    believed = aligned_with(decode_with, hmm) if decode_with else hmm
    task = Task(hmm, believed, chosen_length(hmm, length, 15), decoder_named(decoder, lag=lag), seed)
    tally = tally_of(task, Stopping(trials, precision), jobs)
    return Simulation(**vars(task.estimate(tally)), trials=tally.trials)
