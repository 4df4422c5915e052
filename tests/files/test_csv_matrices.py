from pathlib import Path

import numpy as np
import pytest

import hmmcos
from tests.conftest import M_YAML
from tests.oracles import M

WEIGHTS = "normalize: true\n"
MATRICES = {
    "MATLAB writematrix": "0.8,0.2\n0.3,0.7\n",
    "MATLAB save -ascii": "   8.0000000e-01   2.0000000e-01\n   3.0000000e-01   7.0000000e-01\n",
    "MATLAB writetable": "Var1,Var2\n0.8,0.2\n0.3,0.7\n",
    "R write.csv": '"","a","b"\n"X",0.8,0.2\n"Y",0.3,0.7\n',
    "R write.csv, no names": '"","V1","V2"\n"1",0.8,0.2\n"2",0.3,0.7\n',
    "R write.csv2": '"";"a";"b"\n"X";0,8;0,2\n"Y";0,3;0,7\n',
    "R write.table": '"a" "b"\n"X" 0.8 0.2\n"Y" 0.3 0.7\n',
    "pandas": ",0,1\n0,0.8,0.2\n1,0.3,0.7\n",
    "pandas, no index": "0,1\n0.8,0.2\n0.3,0.7\n",
    "pandas, no header": "0,0.8,0.2\n1,0.3,0.7\n",
    "numpy": "# a b\n0.8 0.2\n0.3 0.7\n",
    "another order": "state\tb\ta\nY\t0.7\t0.3\nX\t0.2\t0.8",
    "row names only": "Y,30%,70%\nX,4/5,1/5\n",
    "spreadsheet": "\ufeffEmissions, as measured;;;\r\n;;;\r\n;a;b;\r\nX; 0,8 ;0,2;\r\n\r\nY;0,3;0,7;\r\n;;;\r\n",
    "a title between spaces": "Emission matrix\n0.8 0.2\n0.3 0.7\n",
    "another case": ",B,A\ny,.7,.3\nx,.2,.8\n",
    "MATLAB array2table": "B_1,B_2\n0.8,0.2\n0.3,0.7\n",
    "a row commented out": ".8,.2;\n#.5,.5\n.3,.7;\n",
    "MATLAB writetable of B": "B1,B2\n0.8,0.2\n0.3,0.7\n",
    "a title over counted labels": "Casino, as fitted, 2020\n,1,2\n1,0.8,0.2\n2,0.3,0.7\n",
    "title only": "Emissions\n\n0.8,0.2\n0.3,0.7\n",
    "a named row commented out": ",a,b\nX,.8,.2\n# Z,.5,.5\nY,.3,.7\n# the end\n",
    "a comment with a quotation mark": '# from the "big run\n.8,.2\n.3,.7\n',
    "numpy, in another order": "# b,a\n0.2,0.8\n0.7,0.3\n",
    "R write.table, no names": '"V1" "V2"\n"1" 0.8 0.2\n"2" 0.3 0.7\n',
    "a title as wide as the header": "Emissions,fitted 2020\na,b\n.8,.2\n.3,.7\n",
    "rest, in another order": "b,a\nrest,.8\n.7,rest\n",
    "blank columns": ",state,,a,b\n,X,,.8,.2\n,Y,,.3,.7\n",
    "quoted decimal commas": '"0,8","0,2"\n"0,3","0,7"\n',
}


@pytest.mark.parametrize("kind", MATRICES)
def test_csv_matrices_as_programs_export_them(sh, kind):
    Path("a folder").mkdir()
    sh.write("a folder/b.csv", MATRICES[kind])
    sh.write("a folder/m.yaml", M_YAML.replace("[[.8, .2], [.3, .7]]", "b.csv"))
    assert hmmcos.load("a folder/m.yaml").digest == M.digest


def test_csv_labels_are_adopted_and_matched_between_matrices(sh):
    sh.write("a.csv", ",雨,été\nété,.2,.8\n雨,.9,.1\n")
    sh.write("b.csv", "state,10,20\n雨,.8,.2\nété,.3,.7\n")
    hmm = hmmcos.load(sh.write("x.yaml", "transition: a.csv\nemission: b.csv"))
    assert (hmm.states, hmm.symbols) == (("été", "雨"), ("10", "20"))
    assert np.array_equal(hmm.transition, M.transition[::-1, ::-1])
    assert np.array_equal(hmm.emission, M.emission[::-1])


@pytest.mark.parametrize(
    ("declared", "matrix", "cause"),
    [
        ("", "0,1\n0.8,0.2\n0.3,0.7\n", "cannot tell whether 0, 1 are labels"),
        ("symbols: [b, a]\nnormalize: true\n", ",n,n\nsymbol,a,b\nstate,,\nX,4,1\nY,1,4\n", "b.csv:3: this row"),
        ("", ",b,a\nX,,\nY,.8,.2\n", "b.csv:2: this row has a name but no"),
        ("", "a,b\n#DIV/0!,#DIV/0!\n.8,.2\n", "but is '#DIV/0!'"),
        ("normalize: true\n", ',a,b\nX,"1,200",300\n', "thousands separator"),
        ("normalize: true\n", ",a,b,All\nX,1,2,3\nAll,1,2,3\n", "delete the totals"),
        ("", ",a,b,Sum\nX,.8,.2,1\n", "delete the totals"),
        *(
            (WEIGHTS, f"{top}rain,{cell},400\nsun,600,3100\nfog,5,50", f"but is {cell!r}")
            for top in ("state,walk,shop\n", "weather,walk,shop\n", "")
            for cell in ("NA", "NaN", "#DIV/0!", "-", "4OO" if top else "#N/A")
        ),
        (
            WEIGHTS,
            "Row Labels,a,b,Grand Total\nA,90,5,95\nB,10,20,30\nGrand Total,100,25,125",
            "row and column are sums",
        ),
        (WEIGHTS, ",a,b\nA,90,5\nB,10,20\nGesamt,100,25", "b.csv:4: the last row holds sums"),
        (WEIGHTS, ";a;b\nA;1.200;300\nB;10;20", "b.csv:2: 1.200 could have"),
        (WEIGHTS, "\ta\tb\nA\t10\t300\nB\t1,200\t20", "b.csv:3: 1,200 could have"),
        (WEIGHTS + "states: [sun, fog]\n", "rain,NA,400\nsun,6,3\nfog,5,50", "but is 'NA'"),
        (WEIGHTS, "10,20\n8,2\n3,7", "cannot tell whether 10, 20 are labels"),
        (WEIGHTS, "a,b\n1,8\n2,3", "cannot tell whether 1, 2 are labels"),
        (WEIGHTS, "a b\n10 .5 2\n20 1 .5", "cannot tell whether 10, 20 are labels"),
        (WEIGHTS + "symbols: [a, b]\n", "5,1,2\n7,3,4", "cannot tell whether 5, 7 are labels"),
        (WEIGHTS, ",a,b\nA,0,0\nB,1,2", "b.csv:2: emission row 1 is all zeros"),
        ("", "a,b\n.6,.3\n.2,.7", "chance of stopping, give it as `final`"),
        ("symbols: [0, 1]\n", ",True,False\nA,.9,.1\nB,.2,.8", "are not the model's"),
        ("symbols: [0, 1]\n", '"TRUE" "FALSE"\n"A" .9 .1\n"B" .2 .8', "are not the model's"),
        ("states: [1, 2]\n", ",a,b\nsun,.9,.1\nrain,.2,.8", "are not the model's"),
        ("", "0,8,0,2\n0,3,0,7\n", "decimal commas"),
        ("", "0.8,O.2\n0.3,0.7\n", "b.csv:1: an entry of emission row 1 must be a number"),
        ("", "1,1,0\n0,0.5,0.5\n", "b.csv:1: emission row 1 sums to 2"),
        ("", "a,b\n0.8,0.2\n0.3,0.5\n", "b.csv:3: emission row 2 sums to 0.8"),
        ("", "0.8,0.2\n0.3,0.3,0.4\n", "b.csv:2: emission row 2 has 3 entries"),
        ("states: [X, Y]\nsymbols: [a, b]\n", ",X,Y\na,.8,.3\nb,.2,.7\n", "transposed"),
    ],
)
def test_a_doubtful_csv_matrix_is_refused(sh, declared, matrix, cause):
    sh.write("b.csv", matrix)
    assert cause in sh.refusal("run", sh.write("x.yaml", declared + "emission: b.csv"))


@pytest.mark.parametrize(
    ("model", "matrix", "symbols"),
    [
        ("", "state,0,1\nX,.8,.2\nY,.3,.7\n", ("0", "1")),
        ("normalize: true\n", "state,10,20\nX,8,2\nY,3,7\n", ("10", "20")),
        ("initial: [.5, .5]\n", "0,1\n.8,.2\n.3,.7\n", ("0", "1")),
        ("transition: a.csv\n", ",a,b\nX,.8,.2\nY,.3,.7\n", ("a", "b")),
    ],
)
def test_labels_that_are_numbers(sh, model, matrix, symbols):
    sh.write("a.csv", ",0,1\n0,.9,.1\n1,.2,.8\n")
    sh.write("b.csv", matrix)
    hmm = hmmcos.load(sh.write("x.yaml", model + "emission: b.csv"))
    assert (hmm.symbols, hmm.emission.tolist()) == (symbols, M.emission.tolist())


def test_a_title_that_ends_in_a_number_is_no_header(sh):
    sh.write("b.csv", 'Counts, 2020\nstate,1,2\n"at\nrest",8,2\nY,3,7')
    hmm = hmmcos.load(sh.write("x.yaml", WEIGHTS + "emission: b.csv"))
    assert (hmm.states, hmm.symbols, hmm.emission.tolist()) == (("at\nrest", "Y"), ("1", "2"), M.emission.tolist())


def test_reordered_transition_rows_need_a_header(sh):
    sh.write("a.csv", "Y,.2,.8\nX,.9,.1\n")
    assert "add a header" in sh.refusal("run", sh.write("x.yaml", M_YAML.replace("[[.9, .1], [.2, .8]]", "a.csv")))


@pytest.mark.parametrize(
    ("model", "matrix", "row"),
    [
        ("states: [X, Y]\n", "10,20\n8,2\n3,7", [0.8, 0.2]),
        ("states: [X, Y]\n", "8,2\n3,7", [0.8, 0.2]),
        ("", ";a;b\nX;1,200;0,3\nY;3;7", [0.8, 0.2]),
        ("", ",a,b\nX,1.200,0.3\nY,3,7", [0.8, 0.2]),
        ("symbols: [a, b, c]\n", ",a,b,c\nX,1,1,2\nY,1,2,3", [0.25, 0.25, 0.5]),
        ("states: ['#1', Y]\n", "#1,8,2\nY,3,7", [0.8, 0.2]),
        ("", "#,8,2\nY,3,7", [0.8, 0.2]),
        ("parameters: {hit: 8, miss: 2}\n", "hit,miss\n.3,.7", [0.8, 0.2]),
    ],
)
def test_weights_that_nothing_leaves_in_doubt(sh, model, matrix, row):
    sh.write("b.csv", matrix)
    emission = hmmcos.load(sh.write("x.yaml", WEIGHTS + model + "emission: b.csv")).emission
    assert (len(emission), emission[0].tolist()) == (2, pytest.approx(row))


def test_a_header_that_could_be_a_title_is_shown(sh):
    sh.write("b.csv", "Emission matrix,fitted 2020\n.9,.1\n.2,.8")
    assert (
        "took 'Emission matrix, fitted 2020' for the symbols" in sh("run", sh.write("x.yaml", "emission: b.csv")).stderr
    )
    sh.write("b.csv", ",a,b\nX,.9,.1\nY,.2,.8")
    assert not sh("run", "x.yaml").stderr


def test_counted_states_give_way_to_names_that_later_files_are_held_to(sh):
    sh.write("a.csv", ",0,1\n0,.9,.1\n1,.2,.8")
    sh.write("p.csv", ",a,b\nX,.8,.2\nY,.3,.7")
    sh.write("q.csv", ",a,b\nY,.3,.7\nX,.8,.2")
    hmm = hmmcos.load(
        sh.write("x.yaml", "transition: a.csv\nchannels: [{name: p, emission: p.csv}, {name: q, emission: q.csv}]")
    )
    assert hmm.states == ("X", "Y")
    assert [channel.emission.tolist() for channel in hmm.channels] == [M.emission.tolist()] * 2


@pytest.mark.parametrize(
    "start",
    [
        ".6,.4",
        ".6\n.4",
        "Y,X\n.4,.6",
        "Y,.4\nX,.6",
        "state;p\nY;0,4\nX;0,6",
        ",0\nY,0.4\nX,0.6",
        "0\n0.6\n0.4",
        "0,1\n0.6,0.4",
        ",0\n0,0.6\n1,0.4",
        '"","x"\n"1",0.6\n"2",0.4',
        '"x"\n0.6\n0.4',
        "Start\n\n,Y,X\nstart,40%,rest",
    ],
)
def test_initial_from_a_file(sh, start):
    sh.write("start.csv", start)
    assert hmmcos.load(sh.write("x.yaml", M_YAML.replace("[.5, .5]", "start.csv"))).initial.tolist() == [0.6, 0.4]


@pytest.mark.parametrize(
    ("start", "cause"),
    [(".6,.4\n.5,.5", "one row or one column"), ("X,Z\n.6,.4", "not the model's"), (".6,.3", "initial sums to 0.9")],
)
def test_a_bad_initial_file(sh, start, cause):
    sh.write("start.csv", start)
    message = sh.refusal("run", sh.write("x.yaml", M_YAML.replace("[.5, .5]", "start.csv")))
    assert message.startswith("start.csv:1: ")
    assert cause in message
