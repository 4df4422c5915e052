"""The roles of a table's columns and the checks on them, for a CSV file, a Parquet file and a DataFrame alike."""

import datetime
import decimal
import io
import math
import random
import re
import uuid
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as arrow
import pytest
from pyarrow import parquet

import hmmcos
from hmmcos.data.python import plain_frame
from hmmcos.data.reading import read_for_new_model, read_labelled
from tests.conftest import ROOT

CASINO = hmmcos.load(ROOT / "scenarios/casino.yaml")
TWO = hmmcos.HMM(
    transition=[[0.95, 0.05], [0.05, 0.95]], states=["lo", "hi"], channels=[hmmcos.Gaussian("x", [0, 3], [1, 1])]
)
SWITCH = hmmcos.HMM(emission=[[0.9, 0.09, 0.01], [0.09, 0.9, 0.01]], symbols=["0", "1", "<unk>"], unknown="<unk>")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(sh):
    hmmcos.save(TWO, "two.yaml")


def outcome(source, hmm, options):
    """What was read, or the refusal without its place."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            found = read_labelled(hmm, source, **options) if hmm else read_for_new_model(source, **options)
    except hmmcos.InputError as error:
        return re.sub(r"^(d\.\w+(:\d+)?|row \d+): ", "", str(error))
    return {
        "lengths": found.data.lengths.tolist(),
        "values": [[None if math.isnan(x) else x for x in row] for row in found.data.observations.tolist()],
        "states": None if found.states is None else [[*found.state_labels, None][i] for i in found.states],
        "subjects": None if found.subjects is None else found.subjects.tolist(),
        "channels": {channel.name: getattr(channel, "symbols", channel.family) for channel in found.channels},
    }


def every_way(table, hmm=TWO, **options):
    """The one outcome of a table, given as a frame or as CSV text, from all three sources."""
    frame = pd.read_csv(io.StringIO(table)) if isinstance(table, str) else table
    Path("d.csv").write_text(table if isinstance(table, str) else frame.to_csv(index=False))
    frame.to_parquet("d.parquet")
    from_csv, from_parquet, from_frame = (
        outcome(each, hmm, options) for each in (Path("d.csv"), Path("d.parquet"), frame)
    )
    assert from_csv == from_parquet == from_frame
    return from_csv


def timed(*times, name="time"):
    return f"{name},x\n" + "".join(f"{time},0\n" for time in times)


def random_table(dice):
    """Recordings with some of the columns that have roles, and now and then a fault."""
    lengths = [dice.randint(2, 9) for _ in range(dice.randint(1, 4))]
    owner = np.repeat(np.arange(len(lengths)), lengths)
    tick = np.concatenate([np.cumsum(dice.choices([1, 2, 900], [20, 3, 1], k=length)) for length in lengths])
    steps = len(owner)

    def drawn(*values):
        return dice.choices(values, k=steps)

    clock = pd.Timestamp("2021-12-31 23:50") + pd.to_timedelta(tick, "min")
    choices = {
        "x": [drawn(0.25, 3.5, -1.0, None), drawn(0, 3, 4), pd.array(drawn(0, 3, None), "Int64"), drawn(0.5, 3, -9999)],
        "symbol": [
            drawn(0, 1),
            drawn(True, False),
            drawn(0.0, 1.0, None),
            pd.array(drawn(True, False, None), "boolean"),
        ],
        "state": [drawn("lo", "hi"), drawn("lo", "hi", None), pd.Categorical(drawn("lo", "hi"))],
        dice.choice(["Sequence", "subject", "chrom", "id", "session"]): [owner, owner * 1.0, [f"s {s}" for s in owner]],
        dice.choice(["subject", "user_id", "note"]): [owner // 2, np.arange(steps)],
        dice.choice(["time", "Date", "t"]): [
            tick,
            tick / 4,
            clock,
            clock.tz_localize("UTC"),
            clock.strftime("%d/%m/%Y %H:%M"),
        ],
    }
    columns = [
        (name, dice.choice(forms)) for name, forms in choices.items() if name in ("x", "symbol") or dice.random() < 0.7
    ]
    # In a text file, a row of empty cells is a blank line.
    frame = pd.DataFrame(dict(dice.sample(columns, len(columns)))).dropna(how="all")
    return dice.choice([frame, frame, frame, frame[::-1], frame.sample(frac=1, random_state=0)]).reset_index(drop=True)


def test_a_table_reads_the_same_from_every_source():
    dice, refused = random.Random(0), 0
    for _ in range(150):
        frame = random_table(dice)
        hmm, options = dice.choice(
            [(TWO, {}), (SWITCH, {}), (None, {}), (None, {"gaussian": "x", "categorical": "sym*"})]
        )
        options = options | dice.choice([{}, {}, {"one_sequence": True}, {"missing": -9999}])
        refused += isinstance(every_way(frame, hmm, **options, **({"any_states": True} if hmm else {})), str)
    assert 20 < refused < 100


@pytest.mark.parametrize("name", ["sequence", "chrom", "subject"])
def test_a_column_or_an_index_splits_a_frame(name):
    frame = pd.DataFrame({name: list("aaabbb"), "symbol": [6, 6, 6, 1, 2, 3]})
    assert every_way(frame, CASINO)["lengths"] == [3, 3]
    for table in (frame, frame.set_index(name), frame.set_index(name)["symbol"]):
        assert hmmcos.log_likelihood(CASINO, table) == pytest.approx(-8.743, abs=1e-3)


def test_a_new_subject_starts_a_new_sequence():
    found = every_way("subject,visit_no,x\nann,1,0\nann,2,0\nbob,2,0\nbob,2,0\n", sequence_column="visit_no")
    assert (found["lengths"], found["subjects"]) == ([1, 1, 2], [0, 0, 1])
    x = np.zeros(5)
    for given, lengths, subjects in (
        (read_labelled(TWO, [x, x, x], subjects=["p", "q", "p"]), [5, 5, 5], [0, 1, 0]),
        (read_labelled(TWO, x, lengths=[2, 3], subjects=[7, 7, 7, 8, 8]), [2, 1, 2], [0, 0, 1]),
        (read_labelled(TWO, pd.DataFrame({"x": x, "cow": list("aabbb")}), subjects="cow"), [2, 3], [0, 1]),
    ):
        assert (given.data.lengths.tolist(), given.subjects.tolist()) == (lengths, subjects)


@pytest.mark.parametrize(
    "column",
    [
        [False, True, None],
        pd.array([0, 1, None], "Int64"),
        [0.0, 1.0, math.nan],
        ["FALSE", "TRUE", "NA"],
        ["0", "1.0", "?"],
    ],
)
def test_a_label_has_one_spelling(column):
    assert every_way(pd.DataFrame({"symbol": column, "t": [1, 2, 3]}), SWITCH)["values"] == [[0], [1], [-1]]


def test_states_have_one_spelling_across_files(sh):
    files = [
        Path(sh.write(f"{i}.csv", f"symbol,state\na,{lo}\nb,{hi}\n")) for i, (lo, hi) in enumerate([(0, 1), (0.0, 1.0)])
    ]
    assert read_for_new_model(files).state_labels == ("0", "1")
    sh.write("1.csv", "symbol,state\na,FALSE\nb,True\n")
    assert read_for_new_model(files).states.tolist() == [0, 1, 0, 1]


def test_unknown_symbols_warn_and_a_column_of_them_is_refused():
    with pytest.warns(UserWarning, match="no symbol for 1 of the observations"):
        assert hmmcos.encode(SWITCH, pd.Series([0, 1, 7])).tolist() == [0, 1, 2]
    assert "knows none of the symbols" in every_way("symbol\non\noff\n", SWITCH)


@pytest.mark.parametrize("mark", ["NA", "NaN", "n/a", "null", ""])
def test_a_missing_state_is_no_label(mark):
    assert every_way(f"symbol,state\na,X\nb,{mark}\nb,Y\n", None)["states"] == ["X", None, "Y"]


def test_na_is_missing_among_numbers_and_a_word_among_words(sh):
    assert every_way("symbol,t\n1,1\nNA,2\n2,3\n", None)["values"] == [[0], [-1], [1]]
    words = Path(sh.write("w.csv", "symbol\nEU\nNA\n"))
    assert outcome(words, None, {})["channels"] == {"symbol": ("EU", "NA")}
    assert outcome(words, None, {"missing": "NA"})["channels"] == {"symbol": ("EU",)}


def test_missing_values_at_the_end_shorten_a_wide_row():
    found = every_way("id,t1,t2,t3,t4\np,0,NA,3,3\nq,1,NA,NA,NA\n", wide="t1:t4")
    assert (found["lengths"], found["values"]) == ([4, 1], [[0], [None], [3], [3], [1]])


@pytest.mark.parametrize("code", [-9999, 9999, -999.9, -999.25])
def test_a_far_code_of_nines_is_refused_until_it_is_declared(code):
    frame = pd.DataFrame({"x": [*np.random.default_rng(0).normal([0, 3] * 21, 0.5).round(2), code]})
    for hmm in (TWO, None):
        assert f"missing='{code}'" in every_way(frame, hmm, gaussian="x")
        assert every_way(frame.assign(t=range(43)), hmm, gaussian="x", missing=code)["values"][-1] == [None]
        assert every_way(frame, hmm, gaussian="x", missing="")["values"][-1] == [code]
    model = hmmcos.fit([frame["x"].to_numpy()], 2, gaussian=True, missing=code).model
    assert hmmcos.log_likelihood(model, [0.0, code]) == hmmcos.log_likelihood(model, [0.0, math.nan])


def test_nines_among_their_like_are_measurements():
    assert every_way("x\n400\n700\n999\n", None, gaussian="x")["values"] == [[400], [700], [999]]


def test_numbers_as_people_type_them(sh):
    typed = Path(sh.write("d.csv", 't,x\n1,n/a\n2,\N{MINUS SIGN}1.5\n3,"1,116.6"\n4,"2,000"\n'))
    assert outcome(typed, TWO, {})["values"] == [[None], [-1.5], [1116.6], [2000]]


@pytest.mark.parametrize(
    "times",
    [
        ["2020-01-03", "2020-01-02", "2020-01-01"],
        [1, 3, 5, 2, 4],
        ["13/01/2020", "14/01/2020", "12/01/2020"],
        ["2020-01-01 00:03", "2020-01-01 00:02", "2020-01-01 00:01"],
        ["2020-01-01 03:00", "2020-01-01 02:00"],
        ["1 Feb 2020", "3 Jan 2020"],
        ["1/2/20 1:00 PM", "1/2/20 11:00 AM"],
        [5, "", 4],
        [20210101, 20201231],
    ],
)
def test_time_does_not_run_backwards(times):
    assert "runs backwards" in every_way(timed(*times))
    assert every_way(timed(*times), one_sequence=True)["lengths"] == [len(times)]


@pytest.mark.parametrize(
    ("times", "lengths"),
    [
        ([1, 1, 2, 2], [4]),
        (["23:58", "23:59", "00:00", "00:01"], [4]),
        (["2020-10-25 02:40", "2020-10-25 02:50", "2020-10-25 02:00", "2020-10-25 02:10"], [4]),
        (["2020-10-25T02:50+02:00", "2020-10-25T02:00+01:00", "2020-10-25T02:10+01:00"], [3]),
        (["11/01/2020", "12/01/2020", "01/02/2020"], [3]),
        (["01/11/2020", "01/12/2020", "01/13/2020", "02/01/2020"], [4]),
        (["Dec 2019", "Jan 2020", "Feb 2020"], [3]),
        (["1/2/20 11:59 AM", "1/2/20 12:00 PM", "1/2/20 1:00 PM"], [3]),
        ([20201229, 20201230, 20201231, 20210101], [4]),
        (["095957", "095958", "095959", "100000"], [4]),
        ([2012312357, 2012312358, 2012312359, 2101010000], [4]),
        ([202102282357, 202102282358, 202102282359, 202103010000], [4]),
        ([2020364, 2020365, 2020366, 2021001, 2022001], [4, 1]),
        (["30-Dec", "31-Dec", "01-Jan"], [3]),
        (["noon", "dusk", "dawn"], [3]),
        (["2020-01-01 01:00", "2020-01-01 02:00", "2020-01-01 03:00", "2021-01-01 03:00"], [3, 1]),
        (["2020-01-01 00:00", "2020-01-01 00:01", "2020-01-01 00:02", "2020-01-01 01:42", "2020-01-01 03:21"], [3, 2]),
        ([0, 1, 2, 101], [4]),
        ([0, 1, 2, 102], [3, 1]),
    ],
)
def test_times_that_pass_and_gaps_that_split(times, lengths):
    assert every_way(timed(*times))["lengths"] == lengths


def test_a_date_and_a_clock_count_together():
    rows = ["31.12.2020,23:59:00", "01.01.2021,00:00:00", "01.01.2021,00:01:00"]
    assert every_way(timed(*rows, name="Date,Time"))["lengths"] == [3]
    assert "runs backwards" in every_way(timed(rows[0], rows[2], rows[1], name="Date,Time"))


@pytest.mark.parametrize("size", range(30, 36))
def test_time_is_followed_across_blocks(sh, monkeypatch, size):
    monkeypatch.setattr("hmmcos.data.formats.BLOCK_CHARACTERS", size)
    assert every_way(timed(*range(40), *range(900, 920)))["lengths"] == [40, 20]
    assert "d.csv:42:" in sh.refusal("score", "two.yaml", sh.write("d.csv", timed(*range(40), 38)))


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("id,x\n1,0\n1,0\n2,3\n2,3\n", "id"),
        ("cow,time,x\na,1,0\na,2,0\nb,1,3\nb,2,3\n", "cow"),
        ("time,cow,x\n" + "".join(f"{t // 2},{'ab'[t % 2]},0\n" for t in range(8)), "cow"),
    ],
)
def test_subjects_are_not_run_together(sh, text, column):
    assert f"sequence_column='{column}'" in every_way(text)
    assert f"--sequence-column {column}" in sh.refusal("decode", "two.yaml", "d.csv")
    assert len(sh.rows("decode", "two.yaml", "d.csv", "--one-sequence")) == 1


def test_lists_ranges_and_patterns_keep_the_order_of_the_file():
    text = "level,a_sd,state,b_sd,k,c\nhigh,1.5,X,2,3,4\nlow,1,Y,2,3,4\n"
    for given, names in (
        ("b_sd,A_sd", "a_sd b_sd"),
        ("a_sd:k", "a_sd b_sd k"),
        ("*_sd", "a_sd b_sd"),
        ("c,*d", "a_sd b_sd c"),
    ):
        assert " ".join(every_way(text, None, gaussian=given)["channels"]) == names
    found = every_way(text, None, poisson="k", categorical="level", gaussian="*")["channels"]
    assert list(found.values()) == [("high", "low"), "gaussian", "gaussian", "poisson", "gaussian"]
    assert "no column 'z' among 'level', 'a_sd'" in every_way(text, None, gaussian="a_sd:z")


def test_steps_of_one_value_each_are_no_sequences():
    with pytest.raises(hmmcos.InputError, match="every sequence has one step"):
        hmmcos.fit([[0.1], [0.2], [3.1], [2.9]], 2, gaussian=True)


def test_a_fitted_model_remembers_its_columns(sh):
    rows = [f"{t // 20},{t // 10},{t % 10},{'ab'[t % 10 // 5]},{t % 10 // 5 * 9 + t % 3}" for t in range(60)]
    sh.write("d.csv", "\n".join(["cow,run,clock,doing,x", *rows, "2,5,10,b,-1"]))
    roles = {"subject": "cow", "sequence": "run", "time": "clock", "state": "doing"}
    named = [*(f"--{role}-column={name}" for role, name in roles.items()), "--missing=-1"]
    assert (
        "6 sequences of 3 subjects (61 steps)" in sh("fit", "d.csv", "--gaussian", "x", *named, "-o", "m.yaml").stdout
    )
    [row] = sh.rows("evaluate", "m.yaml", "d.csv")
    assert (row["sequences"], row["subjects"], row["accuracy"]) == (6, 3, 1)
    assert hmmcos.evaluate(hmmcos.load("m.yaml"), pd.read_csv("d.csv")).accuracy == 1
    for command in ("score", "decode"):
        assert "6 sequences of 3 subjects (61 steps)" in sh(command, "m.yaml", "d.csv").stdout
    steps = sh.rows("decode", "m.yaml", "d.csv", "--steps", "-o", "steps.csv")
    assert [steps[-1][key] for key in ("subject", "sequence", "position", "clock", "x")] == ["2", "5", 11, "10", None]
    assert sh.rows("decode", "m.yaml", "steps.csv", "--steps") == steps


def test_parquet_columns_of_any_type(sh):
    times = arrow.array([1, 2, 2**63 - 1])
    ids = [uuid.UUID(int=n).bytes for n in (255, 255, 2)]
    unused = {
        "a": times.cast(arrow.timestamp("ns")),
        "b": times.cast(arrow.timestamp("us", "Mars/Base")),
        "c": [[1]] * 3,
    }
    expected = sh.rows("score", "scenarios/casino.yaml", "-", stdin="66\n1\n")
    for symbols in ([b"6", b"6", b"1"], [decimal.Decimal(text) for text in ("6.00", "6.00", "1.00")]):
        days = [datetime.date(2020, 1, day) for day in (1, 2, 1)]
        columns = {"sequence": arrow.array(ids, arrow.uuid()), "date": days, "symbol": symbols}
        parquet.write_table(arrow.table(unused | columns), "d.parquet")
        rows = sh.rows("score", "scenarios/casino.yaml", "d.parquet")
        assert [row["log_likelihood"] for row in rows] == [row["log_likelihood"] for row in expected]
        assert rows[1]["sequence"] == str(uuid.UUID(int=2))
    assert sh.rows("decode", "scenarios/casino.yaml", "d.parquet", "--steps")[1]["date"] == "2020-01-02"


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        ("year,month,day,time", ["2020,12,31,23:59", "2021,1,1,00:00", "2021,1,1,00:01"]),
        ("year,month,day", ["2020,1,31", "2020,2,1", "2020,2,2"]),
        ("date,time", ["2020-01-01,80", "2020-01-02,1", "2020-01-02,2"]),
    ],
)
def test_the_parts_of_a_time_count_together(names, rows):
    assert every_way(timed(*rows, name=names))["lengths"] == [3]
    for order in ([0, 2, 1], [1, 0, 2]):
        assert "runs backwards" in every_way(timed(*(rows[i] for i in order), name=names))


def test_a_capital_t_and_the_ends_of_a_range_are_no_time():
    assert list(every_way("A,C,G,T\n1,2,3,4\n4,3,2,1\n", None, poisson="A:T")["channels"]) == list("ACGT")
    assert list(every_way("x,day\n1,4\n4,1\n", None, gaussian="x:day")["channels"]) == ["x", "day"]


def test_an_index_is_never_a_channel():
    frame = pd.DataFrame({"v": [0.5, 1.5, 3]}, index=pd.Index([7, 8, 9], name="sample"))
    assert list(outcome(frame, None, {"gaussian": True})["channels"]) == ["v"]
    assert outcome(frame.rename_axis("date"), TWO, {})["values"] == [[0.5], [1.5], [3]]


def test_a_code_in_single_precision_or_beside_another_spelling():
    frame = pd.DataFrame({"x": np.array([0.5, 3, -999.9], np.float32)})
    assert "missing='-999.9'" in every_way(frame, missing="void")
    assert every_way(frame, missing=-999.9)["values"] == [[0.5], [3], [None]]


def test_the_shortcut_for_short_frames_changes_nothing():
    dice, taken = random.Random(1), 0
    mixed = TWO.replace(channels=[*TWO.channels, *SWITCH.channels])
    for _ in range(600):
        frame, hmm = random_table(dice), dice.choice([TWO, SWITCH, mixed])
        frame = frame[[name for name in frame if name in ("x", "symbol") or dice.random() < 0.7]]
        frame = frame[: dice.choice([1, 3, 99])]
        if dice.random() < 0.3:
            frame = frame.set_index(dice.choice(frame.columns))
        if short := plain_frame(hmm, frame):
            taken += 1
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                full = read_labelled(hmm, frame, any_states=True).data
            np.testing.assert_array_equal(short.observations, full.observations)
            assert short.offsets.tolist() == full.offsets.tolist()
    assert taken > 150


def test_the_shortcut_takes_a_frame_with_the_usual_other_columns():
    days = pd.bdate_range("2021-01-01", periods=3, name="date")
    frame = pd.DataFrame({"note": list("abc"), "sequence": "r1", "x": [0.5, 3, 1], "state": "lo"}, index=days)
    assert plain_frame(TWO, frame).observations.tolist() == [[0.5], [3], [1]]


def test_unsigned_times_that_fall_evenly_are_refused():
    frame = pd.DataFrame({"time": [3, 2, 1], "x": [0, 3, 3]}, dtype=np.uint8)
    with pytest.raises(hmmcos.InputError, match="runs backwards"):
        hmmcos.viterbi(TWO, frame)
