"""The held-out accuracy is what a user would measure by fitting to some of the data and evaluating on the rest."""

import numpy as np
import pytest

import hmmcos

FOLDS = 5


def tagged_words(sentences=250, length=4):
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


def recording(rng, steps, offset=0.0):
    """Two states that last 20 steps on average, 2 sd apart."""
    states = (np.cumsum(rng.random(steps) < 0.05) + rng.integers(2)) % 2
    return 2 * states + offset + rng.normal(size=steps), np.array(["rest", "move"])[states]


def fitted(recordings, **options):
    values, states = zip(*recordings, strict=True)
    return hmmcos.fit(list(values), list(states), gaussian=True, jobs=1, **options)


def one_state_each(lengths, states):
    rng = np.random.default_rng(0)
    return [(rng.normal(10 * i, 1, n), np.full(n, f"c{i}")) for n, i in zip(lengths, states, strict=True)]


@pytest.mark.parametrize(("each", "kind"), [(4, "sequences"), (1, "steps")])
def test_recordings_saved_class_after_class_are_all_decoded(each, kind):
    fit = fitted(one_state_each([200] * 5 * each, np.arange(5).repeat(each)))
    assert (fit.held_out.accuracy, fit.record.held_out_for) == (1, kind)
    assert fit.held_out_recall == {f"c{i}": 1 for i in range(5)}


@pytest.mark.parametrize("lengths", [[200] * 5, [700, 60, 300], [100] * 12])
def test_one_recording_saved_class_after_class_is_decoded(lengths):
    values, states = zip(*one_state_each(lengths, range(len(lengths))), strict=True)
    fit = fitted([(np.concatenate(values), np.concatenate(states))])
    assert fit.held_out.accuracy > 0.99
    assert fit.record.held_out_for == "steps"


@pytest.mark.parametrize(
    ("lengths", "options", "kind", "folds"),
    [
        ([100] * 6, {"subjects": [0, 0, 0, 1, 1, 1]}, "subjects", 2),
        ([100] * 6, {"subjects": [0, 1, 2, 3, 0, 1]}, "subjects", 4),
        ([100] * 6, {"subjects": [0] * 6}, "sequences", 5),
        ([100] * 6, {"folds": 10}, "sequences", 6),
        ([100] * 2, {"folds": 2}, "sequences", 2),
        ([100] * 2, {}, "steps", 5),
        ([900] + [10] * 10, {}, "steps", 5),
    ],
)
def test_folds_keep_the_largest_units_that_can_fill_them(tmp_path, lengths, options, kind, folds):
    rng = np.random.default_rng(0)
    hmmcos.save(fitted([recording(rng, n) for n in lengths], **options).model, tmp_path / "model.yaml")
    record = hmmcos.load(tmp_path / "model.yaml").fitted
    assert (record.held_out_for, record.folds) == (kind, folds)


@pytest.mark.parametrize("by_subject", [False, True])
def test_the_order_of_recordings_does_not_matter(by_subject):
    rng = np.random.default_rng(0)
    recordings = [recording(rng, 100, rng.normal()) for _ in range(16)]
    accuracies = []
    for order in np.arange(16), rng.permutation(16):
        options = {"subjects": order // 2} if by_subject else {}
        accuracies.append(fitted([recordings[i] for i in order], **options).held_out.accuracy)
    assert accuracies[0] == accuracies[1]


def test_a_state_that_one_subject_has_is_named():
    fit = fitted(one_state_each([50] * 5, [0, 1, 0, 1, 2]), subjects=[0, 0, 1, 1, 1])
    assert fit.held_out_recall == {"c0": 1, "c1": 1, "c2": 0}
    assert any("Only one fold" in remark and "c2" in remark for remark in fit.remarks)


def test_pieces_that_gaps_split_off_are_not_new_recordings(sh):
    values, states = recording(np.random.default_rng(0), 600)
    rows = [f"ann,{t + t // 100 * 1000},{values[t]},{states[t]}\n" for t in range(600)]
    table = sh.write("log.csv", "subject,time,level,state\n" + "".join(rows))
    [fit] = sh.rows("fit", table, "--gaussian", "level", "-o", "log.yaml")
    assert fit["held_out_for"] == "steps"
    assert hmmcos.load("log.yaml").fitted.sequences == 6


@pytest.mark.parametrize(("subjects", "sessions"), [(2, 1), (3, 1), (10, 5)])
def test_the_interval_covers_new_subjects(subjects, sessions):
    rng = np.random.default_rng(0)
    values, states = zip(*(recording(rng, 100, rng.normal(0, 0.7)) for _ in range(200)), strict=True)
    who, covered = np.tile(np.arange(subjects), sessions), 0
    for _ in range(40):
        offsets = rng.normal(0, 0.7, subjects)
        fit = fitted([recording(rng, 300 // sessions, offsets[s]) for s in who], subjects=who)
        path = hmmcos.decode(fit.model, np.concatenate(values), lengths=[100] * 200).path
        truly = np.mean(np.array(fit.model.states)[path] == np.concatenate(states))
        covered += fit.held_out.low <= truly <= fit.held_out.high
    assert covered >= 34


def test_fit_and_advise_hold_out_the_same_subjects_and_evaluate_counts_them():
    rng = np.random.default_rng(0)
    who = np.tile(np.arange(4), 10)
    recordings = [recording(rng, 100, 0.6 * s) for s in who]
    values, states = map(list, zip(*recordings, strict=True))
    fit = fitted(recordings, subjects=who)
    advice = hmmcos.advise(fit.model, sequences=values, states=states, subjects=who, folds=5)
    assert advice.baseline.accuracy == pytest.approx(fit.held_out.accuracy)
    by_subject = hmmcos.evaluate(fit.model, values, states, subjects=who).measured
    assert by_subject.margin > 2 * hmmcos.evaluate(fit.model, values, states).measured.margin


def test_counting_is_kept_where_the_steps_without_labels_are_of_no_state():
    rng = np.random.default_rng(0)
    recordings = [recording(rng, 200) for _ in range(10)]
    for values, states in recordings:
        values[100:], states[100:] = rng.normal(0, 30, 100), "?"
    fit = fitted(recordings)
    assert fit.record.method == "counting"
    assert "counting was kept" in fit.remarks[-1]
    assert fit.model.channels[0].sd == pytest.approx([1, 1], abs=0.1)


def test_baum_welch_is_kept_where_labels_are_few():
    rng = np.random.default_rng(0)
    recordings = [recording(rng, 1000) for _ in range(10)]
    for _, states in recordings:
        states[np.arange(1000) % 50 > 1] = "?"
    fit = fitted(recordings)
    assert fit.record.method == "partly labelled"
    assert "Baum-Welch was kept" in fit.remarks[-1]
