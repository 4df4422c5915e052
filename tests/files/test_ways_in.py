"""Models that end, models by name, and those of other programs."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

import hmmcos
from hmmcos import HMM, Gamma, Gaussian, InputError, Multivariate
from hmmcos.files.models import read_one
from hmmcos.files.yaml_tree import Source

E = "emission: [[1, 0], [0, 1]]\n"


@pytest.mark.parametrize(
    "text",
    [
        "transition: [[0.72, 0.18], [0.1, 0.4]]\nfinal: [0.1, 0.5]",
        "transition: [[0.8, 0.2], [0.2, rest]]\nfinal: [10%, 1/2]",
        "transition: {stay: 0.8}\nfinal: [p, 0.5]\nparameters: {p: 0.1}",
        "transition: [[8, 2], [1, 4]]\nfinal: [0.1, 0.5]\nnormalize: true",
        "transition: t.csv\nfinal: f.csv",
    ],
)
def test_each_way_to_write_a_model_that_ends(sh, text):
    sh.write("t.csv", ",a,b\na,0.72,0.18\nb,0.1,0.4")
    sh.write("f.csv", "b,0.5\na,0.1")
    hmm = hmmcos.load(sh.write("m.yaml", E + text))
    np.testing.assert_allclose(hmm.moves, [[0.72, 0.18, 0.1], [0.1, 0.4, 0.5]])


@pytest.mark.parametrize("path", ["m.yaml", "m.json"])
@pytest.mark.parametrize("scale", [1, 1e-9, 1e-16])
def test_final_reads_back_bit_for_bit(sh, path, scale):
    rng = np.random.default_rng(0)
    for _ in range(20):
        hmm = hmmcos.HMM("uniform", rng.dirichlet(np.ones(3), 3), np.eye(3), final=rng.random(3) * scale)
        hmmcos.save(hmm, path)
        assert hmmcos.load(path).digest == hmm.digest


def test_a_parameter_in_final_can_be_changed(sh):
    sh.write("m.yaml", E + "transition: {stay: 0.8}\nfinal: [p, 0.5]\nparameters: {p: 0.1}")
    changed = read_one(Source(Path("m.yaml")), None).with_parameters({"p": 0.3})
    np.testing.assert_allclose(changed.model.moves, [[0.56, 0.14, 0.3], [0.1, 0.4, 0.5]])


def test_rows_just_short_of_1_get_a_note_on_final(sh, caplog):
    HMM(transition=[[0.9, 0.09], [0.09, 0.9]], emission=np.eye(2))
    hmmcos.load(sh.write("m.yaml", E + "transition: [[0.9, 0.09], [0.09, 0.9]]"))
    assert ["`final`" in message for message in caplog.messages] == [True, True]


def from_python(sh, parts):
    return HMM(**parts)


def from_json(sh, parts):
    return hmmcos.load(sh.write("m.json", json.dumps(parts)))


BY_NAME = {
    "initial": {"go": 1},
    "transition": {"stay": {"go": 0.25, "stay": 0.75}, "go": [0.5, 0, 0.5]},
    "final": {3: 1},
    "emission": {"stay": {1: 1}, "go": {2: 0.5, 1: 0.5}, 3: {6: 1}},
}


@pytest.mark.parametrize("build", [from_python, from_json])
def test_by_name(sh, build):
    hmm = build(sh, BY_NAME)
    assert (hmm.states, hmm.symbols) == (("stay", "go", "3"), ("1", "2", "6"))
    assert hmm.initial.tolist() == [0, 1, 0]
    assert hmm.moves.tolist() == [[0.75, 0.25, 0, 0], [0.5, 0, 0.5, 0], [0, 0, 0, 1]]
    assert hmm.emission.tolist() == [[1, 0, 0], [0.5, 0.5, 0], [0, 0, 1]]
    listed = build(sh, {"states": ["b", "a"], "symbols": [1, 2], "emission": [{2: 1}, [0.5, 0.5]], "initial": {"a": 1}})
    assert (listed.emission.tolist(), listed.initial.tolist()) == ([[0, 1], [0.5, 0.5]], [0, 1])
    assert build(sh, {"transition": {"stay": {"stay": 1}}, "emission": [[1]]}).states == ("stay",)


@pytest.mark.parametrize("build", [from_python, from_json])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"initial": {"goo": 1}}, "'goo' in initial; did you mean 'go'"),
        ({"transition": {"stay": {"stya": 1}}}, "did you mean 'stay'"),
        ({"transition": {"stay": {"end": 1}}}, "`final`"),
        ({"symbols": [1, 2]}, "'6' in emission"),
        ({"states": ["stay", "go", 3, "mute"]}, "no entry for 'mute'.*`final`.*mid-chain"),
        ({"emission": {"stay": {1: 1}, "go": {}, 3: {1: 1}}}, "`final`.*mid-chain"),
        ({"final": None, "transition": np.diag([0.9] * 3).tolist()}, "sums to 0.9.*`final`"),
        ({"final": {3: 1, "go": 0.1}, "transition": {"stay": {3: 1}, "go": {3: 0.5}}}, "must sum to 0.9"),
    ],
)
def test_mistakes_by_name(sh, build, change, cause):
    with pytest.raises(InputError, match=cause):
        build(sh, BY_NAME | change)


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("transition:\n  sun: {sun: 1}\n  rain:\n    sun: 0.5\n    rian: 0.5\n" + E, "m.yaml:5: .*mean 'rain'"),
        ("states: [1, 0]\nchannels:\n- name: x\n  poisson:\n    rate:\n      0: -1\n      1: 1", "m.yaml:6: rate"),
        (
            "channels:\n- name: x\n  gaussian:\n    mean: {a: 0, b: 1}\n    sd: {a: 1}",
            "m.yaml:5: sd has no entry for 'b'",
        ),
    ],
)
def test_a_mistake_by_name_has_its_line(sh, text, refusal):
    with pytest.raises(InputError, match=refusal):
        hmmcos.load(sh.write("m.yaml", text))


def test_numeric_channels_by_name(sh):
    gamma = {"mean": {"b": 2, "a": 1}, "sd": {"a": 3, "b": 4}, "zero": {"b": 0.5}}
    joint = {"mean": {"b": {"v": 1, "u": 2}, "a": [3, 4]}, "covariance": {"a": [[1, 0], [0, 1]], "b": [[2, 1], [1, 2]]}}
    joint["scale"] = {"v": 5}
    by_position = [
        Gamma("g", [1, 2], [3, 4], [0, 0.5]),
        Multivariate("j", ["u", "v"], [[3, 4], [2, 1]], [np.eye(2), [[2, 1], [1, 2]]], [0, 5]),
    ]
    in_file = [{"name": "g", "gamma": gamma}, {"name": "j", "columns": ["u", "v"], "multivariate": joint}]
    in_python = [Gamma("g", **gamma), Multivariate("j", ["u", "v"], **joint)]
    expected = HMM(channels=by_position).digest
    assert from_json(sh, {"states": ["a", "b"], "channels": in_file}).digest == expected
    assert HMM(states=["a", "b"], channels=in_python).digest == expected
    with pytest.raises(InputError, match="sd has no entry for 'b'"):
        Gaussian("x", {"a": 0, "b": 1}, {"a": 1})


START, MOVES = np.array([0.6, 0.4]), np.array([[0.7, 0.3], [0.2, 0.8]])
MEANS, FULL = np.array([[0, 1], [2, 3]]), np.array([[[2, 1], [1, 3]], [[1, -0.5], [-0.5, 4]]])


def stand_in(kind, **attributes):
    return type(kind, (), {"startprob_": START, "transmat_": MOVES, **attributes})()


def gaussian(covariance_type, covars, matrices):
    def density(i, x):
        gap = x - MEANS[i]
        return np.exp(-gap @ np.linalg.solve(matrices[i], gap) / 2) / np.sqrt(np.linalg.det(2 * np.pi * matrices[i]))

    return stand_in("GaussianHMM", covariance_type=covariance_type, means_=MEANS, _covars_=covars), 2, density


def poisson(i, x):
    return math.prod(math.exp(-rate) * rate**k / math.factorial(k) for rate, k in zip(MEANS[i] + 1, x, strict=True))


@pytest.mark.parametrize(
    ("model", "columns", "density"),
    [
        (stand_in("CategoricalHMM", emissionprob_=MOVES), 1, lambda i, x: MOVES[i, x[0]]),
        (stand_in("PoissonHMM", lambdas_=MEANS + 1), 2, poisson),
        gaussian("full", FULL, FULL),
        gaussian("tied", FULL[0], FULL[[0, 0]]),
        gaussian("diag", [[2, 3], [1, 4]], FULL * np.eye(2)),
        gaussian("spherical", [2, 3], [2 * np.eye(2), 3 * np.eye(2)]),
        gaussian("spherical", [[2, 2], [3, 3]], [2 * np.eye(2), 3 * np.eye(2)]),
    ],
)
def test_hmmlearn_models_match_brute_force(model, columns, density):
    x = np.array([[0, 1], [1, 4], [1, 3], [0, 0]])[:, :columns]
    joint = {
        path: START[path[0]] * MOVES[path[:-1], path[1:]].prod() * math.prod(map(density, path, x))
        for path in itertools.product(range(2), repeat=len(x))
    }
    hmm = hmmcos.from_hmmlearn(model)
    assert hmmcos.log_likelihood(hmm, x) == pytest.approx(math.log(sum(joint.values())))
    assert tuple(hmmcos.viterbi(hmm, x).path) == max(joint, key=joint.get)


@pytest.mark.parametrize("kind", ["GMMHMM", "MultinomialHMM", "VariationalGaussianHMM", "GaussianHMM"])
def test_other_and_unfitted_hmmlearn_models_are_refused_by_name(kind):
    with pytest.raises(InputError, match=f"a {kind} cannot|this {kind} has no means_"):
        hmmcos.from_hmmlearn(stand_in(kind))


CHROMHMM = """2 1 U -12.5 30
probinit 1 1.0E-3
probinit 2 0.999
transitionprobs 1 1 0.9
transitionprobs 1 2 0.1
transitionprobs 2 1 0.2
transitionprobs 2 2 0.8
emissionprobs 1 0 CTCF 0 0.7
emissionprobs 1 0 CTCF 1 0.3
emissionprobs 2 0 CTCF 0 0.4
emissionprobs 2 0 CTCF 1 0.6
""".replace(" ", "\t")


def test_a_chromhmm_model_is_a_model(sh):
    hmm = hmmcos.load(sh.write("model_2.txt", CHROMHMM))
    assert (hmm.states, hmm.column_names, hmm.symbols) == (("U1", "U2"), ("CTCF",), ("0", "1"))
    assert hmm.digest == HMM([0.001, 0.999], [[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.3], [0.4, 0.6]]).digest
    [row] = hmmcos.run(sh.write("c.yaml", "scenarios: model_2.txt\ndecode_with: model_2.txt\ntrials: 10"))
    assert row["scenario"] == "model_2"


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (CHROMHMM[:-30], "txt:1: .* 11 lines, not 10"),
        (CHROMHMM.replace("0.4", "0.5"), "txt:10: emission row 2 sums to 1.1"),
        (CHROMHMM.replace("\t0.8", ""), "txt:7: expected a whole line"),
    ],
)
def test_a_damaged_chromhmm_model(sh, text, refusal):
    with pytest.raises(InputError, match=refusal):
        hmmcos.load(sh.write("model_2.txt", text))
