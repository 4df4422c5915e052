"""A genome track reads the same wherever the reader's blocks happen to end."""

import pytest

import hmmcos

ROWS = 300
# Rows that follow each other, so that each place in a block is tried, well past the lines that may hold a header.
PLACES = range(250, 258)


@pytest.fixture(autouse=True)
def blocks_of_a_few_rows(monkeypatch):
    monkeypatch.setattr("hmmcos.data.formats.BLOCK_CHARACTERS", 60)


def write_track(sh, bins):
    rows = [f"{chromosome},{start},{start + 10},a\n" for chromosome, start in bins]
    return sh.write("track.csv", "chrom,start,end,symbol\n" + "".join(rows))


@pytest.mark.parametrize("step_back", [0, 500])
@pytest.mark.parametrize("row", PLACES)
def test_coordinates_that_do_not_rise_are_refused_at_their_line(sh, row, step_back):
    starts = [10 * i for i in range(ROWS)]
    starts[row] = starts[row - 1] - step_back
    track = write_track(sh, [("chr1", start) for start in starts])
    message = sh.refusal("decode", "m.yaml", track, "--format", "bed")
    assert f"track.csv:{row + 2}:" in message
    assert "do not rise" in message


@pytest.mark.parametrize("row", PLACES)
def test_coordinates_start_again_with_each_chromosome(sh, row):
    bins = [("chr1", 10 * i) for i in range(row)] + [("chr2", 10 * i) for i in range(ROWS - row)]
    bed = sh("decode", "m.yaml", write_track(sh, bins), "--format", "bed").stdout
    assert bed == f"chr1\t0\t{10 * row}\tX\nchr2\t0\t{10 * (ROWS - row)}\tX\n"


@pytest.mark.parametrize(
    "text",
    [
        "seqnames,start,end,symbol\nchr1,1,200,a\nchr1,201,400,a\n",
        "#'chr'\t'start'\t'end'\t'symbol'\nchr1\t0\t200\ta\nchr1\t200\t400\ta\n",
    ],
)
def test_the_tracks_of_granges_and_deeptools(sh, text):
    assert sh("decode", "m.yaml", "-", "--format", "bed", stdin=text).stdout == "chr1\t0\t400\tX\n"


@pytest.mark.parametrize(
    ("rows", "message"), [("c,0,1000,a\nc,100,200,a", "do not rise"), ("c,1,200,a\nc,201,400,a", "count from 1")]
)
def test_coordinates_that_bed_would_misstate(sh, rows, message):
    assert message in sh.refusal("decode", "m.yaml", "-", "--format", "bed", stdin="chrom,start,end,symbol\n" + rows)


def test_the_counts_of_a_chromhmm_signal_file(sh):
    sh.write("A_chr2_signal.txt", "A\tchr2\nK4\tK27\n2\t14\n4\t16\n")
    sh("fit", "A_chr2_signal.txt", "--poisson", "*", "--states", 1, "--pseudocount", 0, "-o", "f.yaml")
    assert [channel.rate.item() for channel in hmmcos.load("f.yaml").channels] == [3, 15]
    assert sh("decode", "f.yaml", "A_chr2_signal.txt", "--format", "bed").stdout == "chr2\t0\t400\tS1\n"
