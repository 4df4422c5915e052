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


@pytest.mark.parametrize("rows", [6, 600])
def test_an_index_without_a_name_is_told_by_its_type(rows):
    rolls = pd.Series(np.arange(rows) % 6 + 1, pd.date_range("2020-01-01", periods=rows, freq="h"), name="symbol")
    for part in (rolls, rolls.to_frame()):
        assert hmmcos.log_likelihood(CASINO, part) == hmmcos.log_likelihood(CASINO, rolls.to_numpy() - 1)
        with pytest.raises(hmmcos.InputError, match="runs backwards"):
            hmmcos.score(CASINO, part[::-1])
        joined = pd.concat([part.reset_index(drop=True)] * 2, keys=["ann", "bob"])
        with pytest.raises(hmmcos.InputError, match="sequence_column='index_id'"):
            hmmcos.score(CASINO, joined)
        assert len(hmmcos.score(CASINO, joined, sequence_column="index_id").log_likelihood) == 2


@pytest.mark.parametrize("rows", [3, 600])
def test_a_row_of_units_is_refused_in_a_frame_as_in_a_file(rows):
    hmm = hmmcos.HMM(channels=[hmmcos.Gaussian("x", [0, 3], [1, 1])])
    frame = pd.DataFrame({"x": [None, *range(rows)], "energy": ["kcal/min", *["2.5"] * rows]})
    with pytest.raises(hmmcos.InputError, match="units"):
        hmmcos.decode(hmm, frame)
    assert len(hmmcos.decode(hmm, frame.assign(energy="2.5")).path) == rows + 1


def test_steps_given_as_a_list_of_lists_are_not_fitted_as_sequences():
    steps = np.random.default_rng(0).normal(size=(40, 2))
    with pytest.raises(hmmcos.InputError, match=r"\[X\] or list\(np.array\(X\)\)"):
        hmmcos.fit(steps.tolist(), 1, gaussian=True)
    assert hmmcos.fit([steps.tolist()], 1, gaussian=True).model.column_names == ("C1", "C2")
    assert hmmcos.fit(list(steps), 1, gaussian=True).model.column_names == ("symbol",)
    rolls = [[5], [5], [0], [2]]
    for improve in (lambda: hmmcos.baum_welch(CASINO, rolls), lambda: hmmcos.fit(rolls, start=CASINO)):
        with pytest.raises(hmmcos.InputError, match="every sequence has one step"):
            improve()
    assert hmmcos.baum_welch(CASINO, rolls, freeze="transition").model.transition[0, 0] == 0.95


def test_bytes_that_are_no_text_are_labels_in_hexadecimal():
    frame = pd.DataFrame({"symbol": [1, 2, 1], "state": [b"\xff\n", b"ok", b"ok"]})
    assert read_for_new_model(frame).state_labels == ("ff0a", "ok")
