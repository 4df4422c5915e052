"""`hmmcos.fit` does all that the command does, and speaks to each caller in their own terms."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hmmcos
from hmmcos import InputError
from hmmcos.learning import fit as learning
from hmmcos.model.hmm import Columns
from tests.oracles import M

X = [[0, 1, 1, 0]]


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        ("--states 1-2 --restarts 2 --seed 4", {"states": range(1, 3), "restarts": 2, "seed": 4}),
        ("--start m.yaml --freeze emission", {"start": M, "freeze": "emission"}),
        ("--start m.yaml --use-labels --folds 3", {"start": M, "use_labels": True, "folds": 3}),
    ],
)
def test_python_and_the_command_fit_the_same_model(sh, flags, keywords):
    sh("sample", "m.yaml", "--count", 4, "-o", "d.csv")
    [*_, row] = sh.rows("fit", "d.csv", *flags.split(), "-o", "f.yaml")
    fit = hmmcos.fit([Path("d.csv")], **keywords)
    assert fit.model.digest == hmmcos.load("f.yaml").digest
    assert row["held_out"] == (fit.held_out and fit.held_out.accuracy)


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({}, "states="),
        ({"states": 2, "start": M}, "start="),
        ({"start": M, "restarts": 2}, "restarts="),
        ({"states": 2, "freeze": "initial"}, "freeze="),
        ({"states": 2, "use_labels": True}, "use_labels="),
        ({"start": M, "use_labels": True}, "use_labels=True"),
        ({"start": "m.yaml"}, "hmmcos.load"),
    ],
)
def test_python_callers_are_told_of_keywords_and_not_flags(keywords, named):
    with pytest.raises(InputError, match=named) as refusal:
        hmmcos.fit(X, **keywords)
    assert "--" not in str(refusal.value)


def test_true_states_that_a_start_ignores_are_remarked_on():
    assert "use_labels=True" in hmmcos.fit(X, X, start=M).remarks[-1]


def test_each_improvement_is_better_and_the_last_is_the_result():
    x, models = hmmcos.sample(M, length=200).symbols, []
    fit = hmmcos.fit(x, start=M, iterations=5, pseudocount=0, on_improvement=models.append)
    assert np.diff([hmmcos.log_likelihood(model, x[0]) for model in models]).min() > 0
    assert (len(models), models[-1].digest) == (6, fit.model.digest)


@pytest.mark.parametrize("flags", ["", "--states 2", "--start m.yaml"])
def test_the_model_keeps_the_columns_and_the_report_counts_the_subjects(sh, monkeypatch, flags):
    def with_roles(read):
        roles = {"subjects": np.array([0, 0, 1, 1]), "columns": Columns(sequence="visit")}
        return lambda *arguments, **keywords: replace(read(*arguments, **keywords), **roles)

    for name in ("read_for_new_model", "read_labelled"):
        monkeypatch.setattr(learning, name, with_roles(getattr(learning, name)))
    sh("sample", "m.yaml", "--count", 4, "--length", 20, "-o", "d.csv")
    hmmcos.save(M.replace(columns=Columns(sequence="sequence")), "m.yaml")
    command = "fit", "d.csv", *flags.split(), "-o", "f.yaml"
    assert "4 sequences of 2 subjects (80 steps)" in " ".join(sh(*command).stdout.split())
    assert sh.json(*command)["settings"]["subjects"] == 2
    assert hmmcos.load("f.yaml").columns.sequence == "visit"


def test_data_without_names_leaves_the_columns_of_the_start():
    columns = Columns(state="activity")
    assert hmmcos.fit(X, start=M.replace(columns=columns)).model.columns == columns
