import gzip
import math
import tracemalloc
from pathlib import Path

import pytest

import hmmcos

GC = "scenarios/gc_content.yaml"
THREE = {
    "spaces.txt": "a a b\nb\na b\n",
    "commas.txt": "a,a,b\nb\na, b",
    "packed.txt": "aab\nb\nab\n",
    "untidy.txt": "\ufeff# my data\r\n a  a\tb \r\n\r\nb\r\na;b;\r\n",
    "padded.csv": 'a,"a",b\nb,,\n,,\na,b,\n',
    "plain.csv": "sequence,symbol\n1,a\n1,a\n1,b\n2,b\n3,a\n3,b\n",
    "pandas.csv": ",sequence,symbol,note\n0,1,a,\n1,1,a,x\n2,1,b,\n3,2,b,\n4,3,a,\n5,3,b,",
    "excel.csv": "\ufeffMy readings;;\r\n;;\r\nSymbol; SEQUENCE ;\r\n"
    '"a";p;\r\na ;;\r\nb;p;\r\n;;\r\nb;q;\r\n\r\na;r;\r\nb;r;\r\n',
    "tabs.tsv": "sequence\tsymbol\n1\ta\n1\ta\n1\tb\n2\tb\n3\ta\n3\tb\n",
    "r.txt": '"sequence" "symbol"\n1 "a"\n1 "a"\n1 "b"\n2 "b"\n3 "a"\n3 "b"\n',
    "r_names.txt": '"sequence" "symbol"\n"1" 1 "a"\n"2" 1 "a"\n"3" 1 "b"\n"4" 2 "b"\n"5" 3 "a"\n"6" 3 "b"\n',
    "r_lines.txt": '"a" "a" "b"\n"b"\n"a" "b"\n',
    "titles.txt": "State,Ohio\nColumns: sequence, symbol\n# sequence,symbol\n1,a\n1,a\n1,b\n2,b\n3,a\n3,b\n",
    "trailing.csv": "sequence,symbol;\n1,a;\n1,a;\n1,b;\n2,b;\n3,a;\n3,b;\n",
    "no_notes.txt": "sequence,symbol,note\n1,a,\n1,a,\n1,b,\n2,b,\n3,a,\n3,b,\n",
    "noted.txt": "symbol sequence note\na 1 u\na 1 v\nb 1 u\nb 2 u\na 3 u\nb 3 u\n",
    "fasta.fa": "\ufeff;comment\r\n>p first\r\nAa\r\n\r\nb \r\n>q\r\nB\r\n>r\r\nab",
    "words.conllu": "".join(
        f"# sent_id = {line}\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n"
        + "".join(f"{i}\t{word}\t_\tX\t_\t_\t0\troot\t_\t_\n" for i, word in enumerate(line, 1))
        + "1.1\tb\t_\tX\t_\t_\t_\t_\t_\t_\n\n"
        for line in ("aab", "b", "ab")
    ),
}


@pytest.mark.parametrize("name", THREE)
def test_every_form_gives_the_same_three_sequences(sh, name):
    packed = gzip.compress(THREE[name].encode())
    for data, stdin in ((sh.write(name, THREE[name]), None), (sh.write(name + ".gz", packed), None), ("-", packed)):
        rows = sh.rows("score", "m.yaml", data, stdin=stdin)
        assert [row["length"] for row in rows] == [3, 1, 2]
        assert sum(row["log_likelihood"] for row in rows) == pytest.approx(-4.696036)
    assert "-4.696036" in sh("score", "m.yaml", name).stdout
    sh("fit", name, "--states", 1, "--pseudocount", 0, "-o", "f.yaml")
    assert name == "fasta.fa" or hmmcos.load("f.yaml").emission.tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize(
    "text", ["a ? b", "a?b", "a,,b", "symbol,state\na,X\n,X\nb,Y", 'symbol\na\n""\nb\n\n', ">s\naXb"]
)
def test_missing_readings(sh, text):
    [row] = sh.rows("score", "m.yaml", "-", stdin=text)
    assert math.exp(row["log_likelihood"]) == pytest.approx(0.1935)


@pytest.mark.parametrize(
    ("symbols", "text", "path"),
    [
        ("[10, 20, 70]", "70 10\n", [3, 1]),
        ("[10, 20, 70]", "20\n", [2]),
        ("['?', NA, x]", "NA ? x", [2, 1, 3]),
        ("[',', ';', '1,5']", "; , 1,5", [2, 1, 3]),
        ("[light rain, sun, 雨]", "雨, light rain,sun", [3, 1, 2]),
        ("[' ', h, i]", "hi i\n", [2, 3, 1, 3]),
        ("['>', '<', '#']", "> < #", [1, 2, 3]),
        ("[symbol, state, x]", "symbol state\n", [1, 2]),
    ],
)
def test_symbols_are_labels(sh, symbols, text, path):
    sh.write("i.yaml", f"symbols: {symbols}\nemission: [[1,0,0],[0,1,0],[0,0,1]]")
    assert sh.rows("decode", "i.yaml", "-", stdin=text)[0]["path"] == [f"S{state}" for state in path]


def test_a_question_mark_is_a_word_in_conllu(sh):
    sh("fit", sh.write("q.conllu", "1\t?\t_\tPUNCT\t.\t_\t0\troot\t_\t_\n"), "--state-column", "xpos", "-o", "f.yaml")
    assert (hmmcos.load("f.yaml").states, hmmcos.load("f.yaml").symbols) == ((".",), ("?", "<unk>"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.txt", "a b\n\na b c", "d.txt:3: unknown symbol 'c' at position 3"),
        ("d.csv", "symbol\na\nNA", "d.csv:3: unknown symbol 'NA' at position 2; write ?"),
        ("d.fa", ">s\nab\nab\na!", "d.fa:4: unknown symbol '!' at position 6"),
        ("d.fa", "\nab\n", "d.fa:2: a FASTA record must begin"),
        ("d.csv", "sequence,symbol\n1,a\n2,a\n1,b", "d.csv:4: a sequence goes on after another"),
        ("d.csv", "state,symbol\nX,a\n\ufeffstate,symbol\nX,a", "d.csv:3: the header stands here again"),
        ("d.csv", "symbol\na\n\nb", "d.csv:3: a blank line in a one-column file"),
        ("d.csv", "state,symbol\nX,a,b", "d.csv:2: this row has 3 cells"),
        ("d.csv", 'state,symbol\n"X,a\nX,b\n', "d.csv:2: a quote opens"),
        (
            "d.csv",
            "word,tag\na,X",
            "d.csv:1: there is no column 'symbol' among 'word', 'tag'; name the observations with --symbol-column",
        ),
        ("d.csv", "a\nb\na\n", "d.csv:1: no header"),
        ("d.conllu", "1\ta\tX\n", "d.conllu:1: a CoNLL-U line has 10 fields"),
        ("d.txt", "\n\n", "d.txt: holds no sequences"),
        ("d.txt", "a b".encode("utf-16"), "d.txt: this is not UTF-8"),
        ("d.gz", gzip.compress(b"a b\n" * 100, mtime=0)[:-9], "d.gz: the gzip data is damaged"),
    ],
)
def test_bad_data_names_its_place(sh, name, content, message):
    assert sh.refusal("decode", "m.yaml", sh.write(name, content)).startswith(message)


def test_columns_by_other_names(sh):
    columns = "--symbol-column", "Word", "--state-column", "tag", "--sequence-column", "id"
    [row] = sh.rows("evaluate", "m.yaml", "-", *columns, stdin="id,word,tag\n1,a,X\n2,b,X\n")
    assert (row["sequences"], row["accuracy"]) == (2, 0.5)


def test_impossible_data_is_never_given_a_path(sh):
    sh.write("i.yaml", "symbols: [a, b]\ninitial: [1, 0]\ntransition: {stay: 1}\nemission: [[1, 0], [0, 1]]")
    sh.write("d.txt", "a a\na b a\n")
    assert [(row["log_likelihood"], row["impossible_at"]) for row in sh.rows("score", "i.yaml", "d.txt")] == [
        (0, None),
        (None, 2),
    ]
    for command in (("decode", "i.yaml", "d.txt"), ("fit", "d.txt", "--start", "i.yaml", "-o", "f.yaml")):
        assert sh.refusal(*command).startswith("d.txt:2: sequence '2' is impossible under the model at position 2")
    assert not Path("f.yaml").exists()


def test_a_gap_splits_a_record_and_coordinates_stay_true(sh, monkeypatch):
    monkeypatch.setattr("hmmcos.data.formats.BLOCK_CHARACTERS", 50)
    bases = "N" * 150 + "cg" * 100 + "NNR" + "CG" * 100 + "n" * 1000 + "AT" * 100 + "N" * 100
    sh.write("g.fa", ">chr1 test\n" + "\n".join(bases[at : at + 60] for at in range(0, len(bases), 60)))
    bed = sh("decode", "scenarios/cpg_islands.yaml", "g.fa", "--format", "bed").stdout
    assert bed == "chr1\t150\t553\tisland\nchr1\t1553\t1753\tsea\n"
    assert [(row["start"], row["length"]) for row in sh.rows("score", GC, "g.fa")] == [(151, 403), (1554, 200)]


def test_n_is_a_residue_where_the_model_says_so(sh):
    sh.write("p.yaml", "symbols: [N, L]\nemission: [[0.25, 0.75]]")
    [row] = sh.rows("score", "p.yaml", "-", stdin=">p\n" + "N" * 200 + "X")
    assert (row["length"], row["log_likelihood"]) == (201, pytest.approx(200 * math.log(0.25)))


def test_the_trellis_of_the_textbook_example(sh):
    model = "initial: [.6, .4]\ntransition: [[.7, .3], [.4, .6]]\nemission: [[.5, .4, .1], [.1, .3, .6]]"
    sh.write("f.yaml", "states: [H, F]\nsymbols: [normal, cold, dizzy]\n" + model)
    lines = sh("decode", "f.yaml", "-", "--trellis", stdin="normal cold dizzy").stdout.splitlines()
    cells = [" ".join(line.split()) for line in lines]
    assert "H [0.3] [0.084 <-H] 0.00588 <-H" in cells
    assert "F 0.04 0.027 <-H [0.01512 <-H]" in cells
    assert "up to 100 steps" in sh.refusal("decode", "m.yaml", "-", "--trellis", stdin="a" * 101)


def test_posteriors_and_several_outputs_of_one_stream(sh, monkeypatch):
    monkeypatch.setattr("hmmcos.report.writers.ITEMS_AT_ONCE", 3)
    hmm, x = hmmcos.load("m.yaml"), [0] * 4 + [1] * 5
    [row] = sh.rows("decode", "m.yaml", "-", "--posteriors", "-o", "p.bed", "-o", "p.csv", stdin="aaaabbbbb")
    assert row["posteriors"] == hmmcos.posterior(hmm, x).tolist()
    assert row["path"] == list("XXXXYYYYY")
    assert Path("p.bed").read_text() == "1\t0\t4\tX\n1\t4\t9\tY\n"


@pytest.mark.parametrize("command", ["decode", "score"])
def test_memory_follows_the_longest_sequence(sh, command):
    def peak(records):
        sh.write("many.fa", (">r\n" + "ACGT" * 10_000 + "\n") * records)
        tracemalloc.start()
        sh(command, GC, "many.fa", "-o", "out.json")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)
    assert peak(240) < 1.3 * peak(80)


@pytest.mark.parametrize("text", ["ACGT\nGGTT\n", "H\nT\nH\n", "id,sequence\n1,aab\n", "a,b\nb,a"])
def test_fit_does_not_guess_at_a_table_with_no_header(sh, text):
    assert " observations" in sh.refusal("fit", sh.write("d.csv", text), "--states", 1, "-o", "f.yaml")


def test_a_word_that_names_a_column_is_not_a_header(sh):
    sh("fit", "-", "-o", "f.yaml", stdin="state,symbol\nDET,the\nNOUN,state\nNOUN,symbol\n")
    assert hmmcos.load("f.yaml").symbols == ("state", "symbol", "the", "<unk>")
    assert [row["length"] for row in sh.rows("score", "f.yaml", "-", stdin="the symbol of it\nthe state")] == [4, 2]


def test_a_model_fitted_on_a_file_reads_that_file(sh):
    sh("fit", sh.write("d.csv", "obs,state\na,X\nb,Y\n"), "-o", "f.yaml")
    assert sh.rows("evaluate", "f.yaml", "d.csv")[0]["accuracy"] == 1


def test_whole_numbers_as_pandas_writes_them_beside_a_gap(sh):
    as_floats = sh.rows("score", "scenarios/casino.yaml", "-", stdin=",symbol\n0,6.0\n1,\n2,1.0\n")
    assert as_floats == sh.rows("score", "scenarios/casino.yaml", "-", stdin="6?1")


def test_a_space_is_a_symbol_that_reads_back(sh):
    sh.write("s.yaml", "symbols: [' ', a]\nemission: [[1, 0], [0, 1]]")
    assert sh.rows("evaluate", "s.yaml", "-", stdin=sh("sample", "s.yaml").stdout)[0]["accuracy"] == 1


@pytest.mark.parametrize(
    ("text", "options", "symbols"),
    [
        ("door,motion\nopen,1\nshut,0\n", [], {"door": ("open", "shut"), "motion": ("0", "1")}),
        ("time\tobs\n1\ta\n2\tb\n", [], {"obs": ("a", "b")}),
        ("front door\nopen\nshut\n", ["--symbol-column", "Front door"], {"symbol": ("open", "shut")}),
        ('symbol\tstate\n"\tPUNCT\nhi\tINTJ\n', [], {"symbol": ('"', "hi")}),
        ("symbol\tstate\n1\ta\tX\n2\tb\tY\n", [], {"symbol": ("a", "b")}),
        ("symbol,state,note\na,X\nb,Y,seen\n", ["--input-format", "csv"], {"symbol": ("a", "b")}),
    ],
)
def test_fit_finds_the_readings_of_a_piped_table(sh, text, options, symbols):
    sh("fit", "-", "--states", 1, "--pseudocount", 0, "-o", "f.yaml", *options, stdin=text)
    assert {channel.name: channel.symbols for channel in hmmcos.load("f.yaml").channels} == symbols


def test_fit_keeps_numbers_as_typed(sh):
    sh("fit", "-", "--states", 1, "--pseudocount", 0, "-o", "f.yaml", stdin="2 2.0 10")
    assert hmmcos.load("f.yaml").symbols == ("2", "2.0", "10")


def test_a_missing_data_file(sh):
    result = sh("score", "m.yaml", "nowhere.txt", "--format", "json", code=2)
    assert (result.stdout, result.stderr) == ("", "nowhere.txt: No such file or directory\n")
