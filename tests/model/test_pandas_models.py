import pickle

import numpy as np
import pytest

from hmmcos import HMM, Channel, Gaussian, InputError, Poisson

pd = pytest.importorskip("pandas")

STATES, BACK = ["rain", "sun"], ["sun", "rain"]
MOVES, EMITS = [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]]
A, B = pd.DataFrame(MOVES, STATES, STATES), pd.DataFrame(EMITS, STATES, ["a", "b"])
START = pd.Series({"sun": 0.4, "rain": 0.6})
PLAIN = HMM([0.6, 0.4], MOVES, EMITS, states=STATES, symbols="ab")


@pytest.mark.parametrize(
    "build",
    [
        lambda: HMM(START, A[BACK], B.loc[BACK]),
        lambda: HMM(START, A.loc[BACK], B[["b", "a"]], states=STATES, symbols="ab"),
        lambda: HMM(START, A, channels=[pickle.loads(pickle.dumps(Channel("c", B.loc[BACK])))]),
        lambda: HMM(START, MOVES, B),
        lambda: HMM(START, pd.DataFrame(MOVES), B),
        lambda: PLAIN.replace(transition=A.loc[BACK], emission=B.loc[BACK, ["b", "a"]]),
        lambda: HMM(emission=EMITS).replace(initial=START, transition=A[BACK], emission=B.loc[BACK]),
    ],
)
def test_frames_go_by_their_labels(build):
    hmm = build()
    assert (hmm.digest, hmm.states, hmm.symbols) == (PLAIN.digest, PLAIN.states, PLAIN.symbols)
    assert hmm.replace(states="xy").digest == PLAIN.digest


def test_numeric_channels_go_by_their_labels():
    light = Gaussian("light", pd.Series({"sun": 9, "rain": 1}), pd.Series({"rain": 2, "sun": 3}))
    light, calls = HMM(transition=A, channels=[light, Poisson("calls", START)]).channels
    assert (light.mean.tolist(), light.sd.tolist(), calls.rate.tolist()) == ([1, 9], [2, 3], [0.6, 0.4])


def test_the_default_index_is_no_label_until_it_is_shuffled():
    assert HMM(transition=pd.DataFrame(MOVES), emission=pd.DataFrame(EMITS)).states == ("S1", "S2")
    hmm = HMM(transition=pd.DataFrame(MOVES)[[1, 0]], emission=pd.DataFrame(EMITS).iloc[::-1])
    assert (hmm.transition.tolist(), hmm.emission.tolist()) == (MOVES, EMITS)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: HMM(transition=A, emission=B, states=["wet", "dry"]), "labels of transition"),
        (lambda: HMM(transition=A, emission=B.set_axis(["x", "y"])), "labels of emission"),
        (lambda: HMM(transition=B, emission=np.eye(2)), "labels of transition"),
        (lambda: HMM(emission=B, symbols=[0, 1]), "labels of emission"),
        (lambda: HMM(pd.Series({"rain": 1}), A, B), "labels of initial"),
        (lambda: HMM(transition=pd.DataFrame(MOVES, BACK), emission=B, states=STATES), "label both"),
        (lambda: HMM(emission=pd.DataFrame(EMITS, ["x", "x"])), "duplicate label"),
        (lambda: Gaussian("g", START, pd.Series({"a": 1, "b": 2})), "labels of sd"),
        (lambda: HMM(transition=A, channels=[Poisson("n", pd.Series({"a": 1, "b": 2}))]), "labels of channel 'n'"),
    ],
)
def test_labels_that_disagree_are_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
