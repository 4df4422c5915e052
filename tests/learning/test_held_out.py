"""The held-out accuracy is what a user would measure by fitting to some of the data and evaluating on the rest."""

import numpy as np
import pytest

FOLDS = 5


def tagged_words(sentences=50, length=12):
    """Rows of a table. Most nouns occur once, and the other tags have a few words each."""
    rng = np.random.default_rng(0)
    vocabulary = {"noun": 2000, "verb": 6, "article": 2}
    rows = []
    for sentence in range(sentences):
        for tag in rng.choice(list(vocabulary), length):
            rows.append(f"s{sentence},{tag[0]}{rng.integers(vocabulary[tag])},{tag}\n")
    return rows


def write_table(sh, name, rows):
    return sh.write(name, "sequence,symbol,state\n" + "".join(rows))


def accuracy_by_hand(sh, rows):
    size = len(rows) // FOLDS
    accuracies = []
    for first in range(0, len(rows), size):
        rest = write_table(sh, "rest.csv", rows[:first] + rows[first + size :])
        held = write_table(sh, "held.csv", rows[first : first + size])
        sh("fit", rest, "--folds", 0, "-o", "rest.yaml")
        [evaluation] = sh.rows("evaluate", "rest.yaml", held)
        accuracies.append(evaluation["accuracy"])
    return np.mean(accuracies)


def test_a_word_that_only_the_held_out_fold_has_is_an_unknown_word(sh):
    rows = tagged_words()
    [fit] = sh.rows("fit", write_table(sh, "words.csv", rows), "--folds", FOLDS, "-o", "words.yaml")
    assert fit["held_out"] == pytest.approx(accuracy_by_hand(sh, rows))
    assert fit["held_out"] > 0.99


def test_without_an_unknown_symbol_a_new_word_is_a_missing_observation(sh):
    """Tags alternate, so the chain alone gives each noun away, unless a new word makes its sentence impossible."""
    rows = []
    for sentence in range(50):
        rows += [f"s{sentence},the,article\n", f"s{sentence},n{sentence},noun\n"]
    [fit] = sh.rows("fit", write_table(sh, "words.csv", rows), "--pseudocount", 0, "-o", "words.yaml")
    assert fit["held_out"] == 1
