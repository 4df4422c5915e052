import math

import numpy as np
import pandas as pd
import pytest

import hmmcos
from hmmcos.data.reading import read_for_new_model
from tests.conftest import ROOT

CASINO = hmmcos.load(ROOT / "scenarios/casino.yaml")
DOOR = hmmcos.Channel("door", [[0.9, 0.1], [0.2, 0.8]], ["shut", "open"])
ROOM = hmmcos.HMM(channels=[DOOR, hmmcos.Gaussian("light", [0, 9], [1, 2])])
FRAME = pd.DataFrame({"Light": [0.5, None, 8], "time": [1, 2, 3], "door": ["shut", "open", None]})


def test_floats_beside_a_gap_are_labels_as_in_files():
    fitted = hmmcos.HMM(emission=[[0.5, 0.4, 0.1]], symbols=["1", "6", "<unk>"], unknown="<unk>")
    for values in ([6.0, math.nan, 1.0], np.array([6, math.nan, 1]), pd.DataFrame({"x": [6, None, 1]})):
        assert hmmcos.encode(fitted, values).tolist() == [1, None, 0]
    assert hmmcos.encode(fitted, pd.Series([6, None, 1], dtype="Int64")).tolist() == [1, None, 0]


def test_a_frame_goes_by_its_column_names():
    array = [[0, 0.5], [1, math.nan], [math.nan, 8]]
    assert hmmcos.log_likelihood(ROOM, FRAME) == hmmcos.log_likelihood(ROOM, array)
    assert hmmcos.score(ROOM, FRAME.assign(sequence=list("ppq"))).log_likelihood.tolist() == (
        hmmcos.score(ROOM, [array[:2], array[2:]]).log_likelihood.tolist()
    )
    assert hmmcos.log_likelihood(CASINO, pd.Series([6, 6, 1])) == hmmcos.log_likelihood(CASINO, [5, 5, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hmmcos.viterbi(ROOM, FRAME[["time"]]), "no column 'door' among 'time'"),
        (lambda: hmmcos.score(ROOM, FRAME, sequence_colum="time"), "did you mean 'sequence_column'"),
        (lambda: hmmcos.score(ROOM, [np.zeros((2, 2))], sequence_column="id"), "only of frames or files"),
        (lambda: hmmcos.viterbi(ROOM, FRAME.assign(Light=[1, "dark", 2])), "holds 'dark' at position 2"),
        (lambda: hmmcos.forward(ROOM, FRAME.assign(sequence=[1, 1, 2])), "several sequences"),
        (lambda: hmmcos.score(CASINO, np.eye(6, dtype=int)[[0, 5, 5]]), "one-hot"),
        (lambda: hmmcos.fit(np.zeros((600, 4), int), 2), r"\[X\] or list\(X\)"),
        (lambda: read_for_new_model(np.zeros((600, 4), int)), r"\[X\] or list\(X\)"),
        (lambda: read_for_new_model(FRAME), "'Light' holds decimals"),
        (lambda: read_for_new_model([[0.5, 1.5]]), "gaussian="),
        (lambda: hmmcos.score(ROOM, FRAME.assign(id=[1, 1, 2])), "sequence_column='id'.* one_sequence=True"),
        (lambda: read_for_new_model([[0, -1]]), "index -1 at position 2"),
        (lambda: read_for_new_model([[1, 2], [2.5]], poisson=True), "2.5 at position 1 of sequence 2"),
        (lambda: read_for_new_model([[0, 1], [1]], [[0], [1, 1]]), "as many states"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(hmmcos.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("sequences", "options"),
    [
        (["bab", "a"], {"states": ["YXY", "X"]}),
        ([["b", "a", "b"], ["a"]], {"states": [[1, 0, 1], [0]], "state_labels": "XY"}),
        (np.array([1, 0, 1, 0]), {"lengths": [3, 1], "symbols": ["a", "b"], "states": list("YXYX")}),
        (pd.DataFrame({"sequence": [7, 7, 7, 2], "obs": list("baba"), "tag": list("YXYX")}), {"states": "tag"}),
    ],
)
def test_every_form_gives_the_same_training_data(sequences, options):
    found = read_for_new_model(sequences, **options)
    assert (found.blank_model().states, found.blank_model().symbols) == (("X", "Y"), ("a", "b"))
    assert found.data.observations[:, 0].tolist() == found.states.tolist() == [1, 0, 1, 0]
    assert found.data.offsets.tolist() == [0, 3, 4]


def test_training_data_of_mixed_kinds():
    by_name = read_for_new_model(FRAME, categorical="door", gaussian=["Light"])
    by_number = read_for_new_model([[[0.5, 1], [math.nan, 0], [8, math.nan]]], gaussian=[0])
    for found in (by_name, by_number):
        np.testing.assert_array_equal(found.data.observations, [[0.5, 1], [math.nan, 0], [8, -1]])
        assert [channel.family for channel in found.blank_model(3).channels] == ["gaussian", "categorical"]
    assert read_for_new_model([["a", math.nan, None]]).data.observations.tolist() == [[0], [-1], [-1]]
