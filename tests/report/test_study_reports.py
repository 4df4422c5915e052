import io
import itertools

import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from hmmcos.report.latex import write_latex
from hmmcos.report.table import Report, text_table
from hmmcos.report.wording import setting_text


@pytest.fixture
def figure_of(sh, monkeypatch):
    def draw(config):
        figures = []
        monkeypatch.setattr(Figure, "savefig", lambda figure, path, **_: figures.append(figure) or path.touch())
        sh("run", sh.write("c.yaml", config), "--trials", 200, "-o", "p.png")
        return figures[0]

    return draw


def look_of(line):
    return to_hex(line.get_color()), line.get_linewidth()


def legend_of(figure):
    [legend] = figure.legends
    return {text.get_text(): look_of(line) for text, line in zip(legend.texts, legend.get_lines(), strict=True)}


def test_the_swept_parameter_is_the_x_axis_and_the_axes_fit(figure_of):
    model = "{parameters: {p: 0.1}, emission: [[rest, p], [0.1, 0.9]]}"
    figure = figure_of(f"scenarios: [{model}]\nsweep: {{length: [20, 30], p: [0, 0.1, 1/3]}}")
    curves, cloud = figure.axes
    assert (curves.get_xlabel(), [tick.get_text() for tick in curves.get_xticklabels()]) == ("p", ["0", "0.1", "1/3"])
    assert 70 < curves.get_ylim()[0] < 78 < 95 < curves.get_ylim()[1] < 100
    assert (curves.get_title("left"), cloud.get_title("left")) == ("(a)", "(b) cosine over rows")
    assert figure.get_suptitle() == ""


def test_a_log_range_gets_round_ticks(figure_of):
    axes = figure_of("scenarios: m.yaml\nsweep: {noise: {from: 1e-4, to: 0.3, count: 9, scale: log}}").axes[0]
    low, high = axes.get_xlim()
    shown = [tick.get_text() for tick in axes.get_xticklabels() if low <= tick.get_position()[0] <= high]
    assert shown == ["0.0001", "0.001", "0.01", "0.1"]


@pytest.mark.parametrize(
    "values",
    [
        "[-1000000, -1, 0, 2000000]",
        "{from: 1e-9, to: 1e9, count: 30, scale: log}",
        "{from: 0, to: 100000, count: 30}",
        "[0, 1, 2, 3, 10, 1000, 1000000]",
    ],
)
def test_long_ticks_do_not_overlap(figure_of, values):
    model = "{parameters: {mu: 1}, channels: [{name: x, gaussian: {mean: [0, mu], sd: [1, 1]}}]}"
    figure = figure_of(f"scenarios: [{model}]\nsweep: {{mu: {values}}}")
    figure.draw_without_rendering()
    low, high = figure.axes[0].get_xlim()
    shown = [tick for tick in figure.axes[0].get_xticklabels() if low <= tick.get_position()[0] <= high]
    assert len(shown) > 1
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in itertools.pairwise(shown))


def test_a_config_sets_the_title_and_the_size(figure_of):
    figure = figure_of("scenarios: m.yaml\ntitle: Mine\nfigure: {width: 3.3, height: 2.5}")
    assert (figure.get_suptitle(), list(figure.get_size_inches())) == ("Mine", [3.3, 2.5])


def test_the_legend_names_a_few_scenarios_in_colours_of_their_own(figure_of):
    legend = legend_of(figure_of("scenarios: scenarios/paper_4x4.yaml"))
    assert list(legend) == [f"4({i})" for i in range(1, 11)]
    assert len(set(legend.values())) == 10


def test_awkward_names_stay_text_and_inside_the_figure(figure_of):
    names = ["_hidden", "from $5 to $6", "A LONG NAME " * 16]
    models = ", ".join(f"{{name: '{name}', emission: [[0.8, 0.2], [0.1, 0.9]]}}" for name in names)
    figure = figure_of(f"scenarios: [{models}]\ntitle: {'a long title ' * 10}")
    figure.draw_without_rendering()
    [legend] = figure.legends
    assert [text.get_text().strip() for text in legend.texts[:2]] == names[:2]
    assert not any(text.get_parse_math() for text in legend.texts)
    for artist in (legend, *figure.texts):
        box = artist.get_window_extent()
        assert 0 <= box.x0 < box.x1 <= figure.bbox.width


@pytest.mark.parametrize(
    ("config", "entries"),
    [
        ("scenarios: scenarios/paper_3x3.yaml\nsweep: {stay: [0.5, 0.9]}", 10),
        ("scenarios: m.yaml\nsweep: {lag: [0, 1, none], decoder: [viterbi, posterior]}", 4),
        ("scenarios: m.yaml\nsweep: {noise: [0, 0.1, 0.2, 0.3], stay: [0.5, 0.9, 0.99]}", 4),
        ("random: {count: 3, states: [2, 3, 4]}\nsweep: {stay: [0.5, 0.9]}\npredictors: [cosine, switching]", 5),
    ],
)
def test_the_legend_has_each_line_that_is_drawn_once(figure_of, config, entries):
    figure = figure_of(config)
    lines = [line for axes in figure.axes for line in axes.lines if line.get_linestyle() != "None"]
    drawn = {look_of(line) for line in lines if line.get_linewidth() > 1}
    assert sorted(legend_of(figure).values()) == sorted(drawn)
    assert len(drawn) == entries


@pytest.mark.parametrize(("trials", "decimals"), [(30, 0), (3000, 1), (300_000, 2)])
def test_aa_has_the_digits_that_its_margin_supports(sh, trials, decimals):
    run = "run", sh.write("c.yaml", "scenarios: m.yaml\ndecoder: posterior"), "--trials", trials
    header, _, cells = (line.split() for line in sh(*run).stdout.splitlines()[1:4])
    assert header == ["Scenario", "cos1", "Mean", "PA", "AA", "Error"]
    assert cells[4] == f"{sh.rows(*run)[0]['measured']:.{decimals}%}"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1 / 3, "1/3"),
        (0.333333333333, "1/3"),
        (0.333333, "0.333333"),
        (0.25, "0.25"),
        (0.9999999, "0.9999999"),
        (2.0, "2"),
    ],
)
def test_settings_read_as_they_were_typed(value, text):
    assert setting_text(value) == text


def test_latex_has_labels_and_real_signs():
    out, table = io.StringIO(), text_table("abcde", [["-1 e-5", "-5.6", "1.2e-05", "68-89%", "~9%"]], "Café: {x}")
    write_latex(Report({}, [], [table, table]), out)
    assert r"-1 e-5 & $-$5.6 & 1.2$\times10^{-5}$ & 68--89\% & $\sim$9\% \\" in out.getvalue()
    assert all(rf"\label{{tab:{label}}}" in out.getvalue() for label in ("cafe-x", "cafe-x-2"))


def test_labels_name_the_axes_and_the_legend(figure_of, sh):
    sweep = "scenarios: m.yaml\nsweep: {noise: [0, 0.1, 0.2], length: [5, 9]}\npredictors: []\n"
    figure = figure_of(sweep + "figure: {labels: {noise: Static in $, length: Days}}")
    assert (figure.axes[0].get_xlabel(), list(legend_of(figure))) == ("Static in $", ["Days: 5", "Days: 9"])
    refusal = sh.refusal("run", sh.write("c.yaml", sweep + "figure: {labels: {nois: Static}}"))
    assert refusal.startswith("c.yaml:4: the study has no setting 'nois' to label")


def test_a_predictor_has_one_colour_in_every_figure(figure_of):
    config = "random: {count: 3, states: [2, 3]}\nfigure: {panels: errors}\npredictors: "
    first = legend_of(figure_of(config + "[switching, bhattacharyya]"))
    second = legend_of(figure_of(config + "[cosine, bhattacharyya, switching]"))
    assert first.items() < second.items()
    assert len(set(second.values())) == 3


def test_a_config_chooses_the_panels(figure_of):
    config = "random: {count: 3, states: [2, 3]}\npredictors: [cosine, switching]\nfigure: {panels: agreement}"
    assert [axes.get_title("left") for axes in figure_of(config).axes] == ["(a) cosine over rows", "(b) switching"]


def test_a_large_study_of_several_chains_prints_both_summaries_beside_its_file(sh):
    sh.write("c.yaml", "random: {count: 25, states: 2, transitions: [ring, sticky]}\ntrials: 5")
    shown = sh("run", "c.yaml", "-o", "rows.csv").stdout
    assert shown == sh("run", "c.yaml", "--summary").stdout
    assert "mean error by kind of chain" in shown
