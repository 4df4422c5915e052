"""A genome track reads the same wherever the reader's blocks happen to end."""

import pytest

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
