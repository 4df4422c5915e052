"""Sample-and-decode trials, and the accuracy that they show."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from hmmcos import costs, limits
from hmmcos.arrays import Floats, Ints
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError, InputError, quote
from hmmcos.inference.decoders import VITERBI, Decoder
from hmmcos.inference.sampling import Sampler
from hmmcos.inference.viterbi import LANES, LaneDecoder, fits_lanes
from hmmcos.intervals import Estimate, Tally
from hmmcos.kernels.counting import count_hits
from hmmcos.model import chains, lengths
from hmmcos.model.hmm import HMM

# Past a few times this many episodes in a state, the spread between trials speaks for itself.
ENOUGH_EPISODES = 4
WALKED_STEPS = 500_000


@lru_cache(maxsize=8)
def occupancy(hmm: HMM, length: int) -> Floats:
    """The expected share of a sequence's steps that is spent in each state."""
    shares = lengths.visits(hmm, length) / lengths.mean_length(hmm, length)
    shares.flags.writeable = False
    return shares


@lru_cache(maxsize=8)
def episodes(hmm: HMM, length: int) -> tuple[Floats, Floats]:
    """For each state, its episodes in a trial, and the share of the trial that one takes.

    An episode is a visit together with the further visits that it makes likely.
    """
    n, visits = len(hmm.states), lengths.visits(hmm, length)
    _, transition = lengths.closed_chain(hmm)
    if n <= chains.MANY_STATES:
        steps = chains.expected_visits(np.eye(len(transition)), transition, length).diagonal()[:n] - visits
    else:
        walked = min(length, WALKED_STEPS // n)
        one_stay = 1 / np.maximum(1 - hmm.transition.diagonal(), 1 / length)
        steps = np.maximum(_returns(transition, walked)[:n] - visits * walked / length, one_stay)
    steps = np.maximum(1, steps)
    return visits / steps, steps / lengths.mean_length(hmm, length)


def _returns(transition: Floats, steps: int) -> Floats:
    """How often a random walk from each state is in that state. One walk each is enough for a sum over many states."""
    n, random = len(transition), np.random.default_rng(0)
    cells = np.flatnonzero(transition > 0)
    # Row i's cumulative probabilities run from i to i + 1, so one search moves all the walks.
    cumulative, state, returns = transition.ravel()[cells].cumsum(), np.arange(n), np.zeros(n)
    for _ in range(steps):
        returns += state == np.arange(n)
        state = cells.take(cumulative.searchsorted(state + random.random(n)), mode="clip") % n
    return returns


def unseen_scatter(hmm: HMM, length: int, trials: int) -> float:
    """What would be added to the trials' squared deviations if every episode of a rare state were all wrong."""
    if chains.has_equal_rows(hmm.transition):
        return 0
    per_trial, share = episodes(hmm, length)
    expected = trials * per_trial
    return float((share**2 * expected * np.exp(-expected / ENOUGH_EPISODES)).sum())


BLOCK_OBSERVATIONS = 2**18

sampler_for = lru_cache(maxsize=8)(Sampler)


@dataclass(frozen=True, slots=True)
class Task:
    """Sample from `source`, and decode with `believed`, which is the same model or one `aligned_with` it.

    If the source has `final`, its trials stop by themselves, and `length` is a cap.
    """

    source: HMM
    believed: HMM
    length: int
    decoder: Decoder = VITERBI
    seed: int = 0

    def __post_init__(self) -> None:
        limits.require_length(self.length, len(self.source.column_names))
        limits.require_between("seed", self.seed, 0, limits.SEED)

    @property
    def key(self) -> str:
        """Names what trial i is, and nothing else: not the labels, the files or the number of trials."""
        content = self.source.digest + self.believed.digest + f"{self.length} {self.decoder} {self.seed}".encode()
        return hashlib.blake2b(content, digest_size=16).hexdigest()

    @property
    def matched(self) -> bool:
        return self.source is self.believed or self.source.digest == self.believed.digest

    @property
    def has_ends(self) -> bool:
        return self.source.final is not None or self.believed.final is not None

    @property
    def mean_length(self) -> float:
        return lengths.mean_length(self.source, self.length)

    @property
    def fits_lanes(self) -> bool:
        return self.decoder == VITERBI and not self.has_ends and fits_lanes(self.source, self.length)

    @property
    def trial_work(self) -> float:
        if self.fits_lanes:
            return self.length * costs.step_in_lanes(self.source)
        step = costs.sampled_step(self.source) + self.decoder.step_work(self.believed)
        return self.mean_length * (step + self.has_ends * costs.WALKED_STEP)

    @property
    def chunk_trials(self) -> int:
        """Enough trials to outweigh handing them to a worker, and few enough to stop promptly."""
        unit = LANES if self.fits_lanes else 1
        return unit * math.ceil((costs.CHUNK + costs.sampler_setup(self.source)) / self.trial_work / unit)

    def _blocks(self, first: int, stop: int, lanes: int) -> Iterator[tuple[int, int, Ints]]:
        """Runs of trials small enough to hold at once: the first, their number, and the sampler's offsets."""
        size = lanes * max(1, int(BLOCK_OBSERVATIONS // (self.mean_length * len(self.source.column_names) * lanes)))
        for start in range(first, stop, size):
            count = min(size, stop - start)
            yield start, count, np.arange(math.ceil(count / lanes) + 1) * self.length

    def sampled(self, first: int, stop: int) -> Iterator[tuple[Ints, Sequences]]:
        """The states and observations of these trials, a block at a time."""
        sampler = sampler_for(self.source, self.seed)
        return (sampler.sequences(start, offsets) for start, _, offsets in self._blocks(first, stop, 1))

    def run(self, first: int, stop: int) -> Tally:
        # A few long trials would leave most of the lanes empty.
        in_lanes = self.fits_lanes and (stop - first > 4 or self.length < 1000)
        blocks = self._tallies_in_lanes(first, stop) if in_lanes else self._tallies(first, stop)
        try:
            return sum(blocks, Tally())
        except ImpossibleSequenceError:
            raise self._undecodable() from None

    def estimate(self, tally: Tally) -> Estimate:
        return tally.estimate(self.length, unseen_scatter(self.source, self.length, tally.trials))

    def hits(self, states: Ints, path: Ints, data: Sequences) -> Ints:
        """Right steps in each of these trials."""
        if self.source.final is None:
            return hits_by_trial(states, path, self.length)
        return np.add.reduceat(states == path, data.offsets[:-1], dtype=np.int64)

    def tally(self, hits: Ints, trial_lengths: Ints) -> Tally:
        return Tally.of(hits, self.length if self.source.final is None else trial_lengths)

    def _tallies(self, first: int, stop: int) -> Iterator[Tally]:
        for states, data in self.sampled(first, stop):
            if self.has_ends and data.ends is None:  # only the decoder expects an end, and none comes
                data = replace(data, ends=np.zeros(len(data), bool))
            yield self.tally(self.hits(states, self.decoder.paths(self.believed, data), data), data.lengths)

    def _tallies_in_lanes(self, first: int, stop: int) -> Iterator[Tally]:
        sampler, decoder = sampler_for(self.source, self.seed), LaneDecoder(self.believed, self.length)
        for start, count, offsets in self._blocks(first, stop, LANES):
            states, observations = sampler.in_lanes(start, offsets, LANES)
            path = decoder.paths(observations, offsets)
            no_path = len(self.source.states)
            if not self.matched and no_path in path[:: self.length].ravel()[:count]:
                raise self._undecodable()
            yield Tally.of(hits_by_trial(states, path, self.length)[:count], self.length)

    def _undecodable(self) -> InputError:
        return InputError(
            f"{quote(self.source.name)} produces sequences that are impossible under the model that decodes "
            "it; replace that model's zeros with small probabilities"
        )


def hits_by_trial(states: Ints, path: Ints, length: int) -> Ints:
    """Right positions in each trial, for trials end to end or in lanes."""
    states, path = states.reshape(len(states), -1), path.reshape(len(states), -1)
    hits = np.empty((len(states) // length, states.shape[1]), np.int64)
    count_hits(states, path, hits, (0,) * states.shape[1])
    return hits.ravel()
