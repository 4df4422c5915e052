"""Options that several commands share."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from hmmcos import limits
from hmmcos.cli.output import Destinations
from hmmcos.data import INPUT_FORMATS
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.notation import parse_number, parse_whole
from hmmcos.report.table import FORMATS, PLOT_FORMATS

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)
TABLE_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.suits_every_report)


class Number(click.ParamType):  # type: ignore[type-arg]
    """Reads numbers as the YAML files do, so 1e6 is a count and nan is not a number."""

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high, self.whole = low, high, isinstance(low, int)
        self.name = "n" if self.whole else "x"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = (parse_whole if self.whole else parse_number)(str(value))
        if number is None or not self.low <= number <= self.high:
            kind = "a whole number" if self.whole else "a number"
            self.fail(f"{value!r} is not {kind} from {Decimal(str(self.low)):,f} to {self.high:,}", param, ctx)
        return number


LENGTH = Number(1, limits.LENGTH)
SEED = Number(0, limits.SEED)
TRIALS = Number(1, limits.TRIALS)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def reporting(
    formats: Sequence[str] = TABLE_FORMATS, plots: bool = False, quiet: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The preamble of a command that takes a MODEL and writes a report.

    The command gets the `scenario` that was read, and `destinations` that have been checked against all its inputs.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def prepared(
            model: Path, scenario: str | None, format_name: str | None, paths: Sequence[Path], **arguments: Any
        ) -> None:
            from hmmcos.files.models import read_one
            from hmmcos.files.yaml_tree import Source

            source = Source(model)
            chosen = read_one(source, scenario)
            offered = (*formats, *PLOT_FORMATS) if plots else formats
            destinations = Destinations(
                format_name, paths, [*source.opened, *arguments.get("data", ())], offered, quiet
            )
            command(chosen, destinations, **arguments)

        return outputs(formats, plots)(prepared)

    return decorate


def format_of(what: str, formats: Sequence[str] = TABLE_FORMATS) -> Callable[[Command], Command]:
    choices = click.Choice(formats, case_sensitive=False)
    advice = f"For {what}: {formats[0]} (the default), {', '.join(formats[1:])}."
    return click.option("--format", "format_name", type=choices, metavar="NAME", help=advice)


def outputs(formats: Sequence[str] = TABLE_FORMATS, plots: bool = False) -> Callable[[Command], Command]:
    suffixes = "; .png, .svg and .pdf give a plot" if plots else ""
    advice = f"Write this file (repeatable). Its suffix picks the format{suffixes}."
    files = click.option("-o", "--output", "paths", type=PATH, multiple=True, metavar="FILE", help=advice)
    return _together(format_of("standard output", formats), files)


scenario = click.option("--scenario", metavar="NAME", help="Which model, if the file holds several.")
model = _together(click.argument("model", type=PATH), scenario)
details = click.option("--details", is_flag=True, help="Show everything, not just one screen.")
seed = click.option("--seed", type=SEED, default=0, help="The same seed gives the same result.")
jobs = click.option("--jobs", "-j", type=Number(1, limits.JOBS), help="Threads.  [default: every usable CPU]")
decoder = _together(
    click.option(
        "--decoder", "decoder_name", type=str.lower, metavar="NAME", help="viterbi (the default) or posterior."
    ),
    click.option(
        "--lag", type=Number(0, limits.LAG), help="Decode by posterior, this many steps late; 0 is filtering."
    ),
)


class _ReadingOption(click.Option):
    pass


_reading_option = partial(click.option, cls=_ReadingOption)


class ReadsData(click.Command):
    """Its help lists the options for reading data under a heading of their own."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        listed = [option for option in self.get_params(context) if isinstance(option, click.Option)]
        records = {option: record for option in listed if (record := option.get_help_record(context))}
        with formatter.section("Options"):
            formatter.write_dl([record for option, record in records.items() if not isinstance(option, _ReadingOption)])
        with formatter.section("Reading data"):
            formatter.write_text(
                "COLUMNS is a name, a list a,b, a range FIRST:LAST or a pattern such as '*_sd'. "
                "An option that takes it can be repeated."
            )
            formatter.write_paragraph()
            formatter.write_dl([record for option, record in records.items() if isinstance(option, _ReadingOption)])


def _wide(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is not None and ":" not in value[1:-1]:
        raise click.BadParameter("write the names of the first and the last column of steps, as in Jan:Dec")
    return value


def _columns_of(family: str, what: str, is_joint: bool = False) -> Callable[[Any], Any]:
    """Each use of a joint family's option makes one channel, which Python says by a list of lists."""
    return _reading_option(
        f"--{family.replace('_', '-')}",
        metavar="COLUMNS",
        multiple=True,
        callback=lambda context, parameter, given: tuple((each,) for each in given) if is_joint else given,
        help=f"{'One channel' if is_joint else 'Channels'} of {what}.",
    )


def _column_of(role: str, what: str) -> Callable[[Any], Any]:
    return _reading_option(f"--{role}-column", metavar="NAME", help=f"The column {what}.")


# Each is named as the keyword that the public functions take for it.
reading = _together(
    _reading_option(
        "--input-format",
        type=click.Choice(INPUT_FORMATS, case_sensitive=False),
        metavar="NAME",
        help=f"One of {', '.join(INPUT_FORMATS)}.  [default: by DATA's name and content]",
    ),
    _reading_option("--symbol-column", metavar="COLUMNS", multiple=True, help="The column of observed symbols."),
    _columns_of("categorical", "labels, even if they are numbers"),
    *(_columns_of(family, listed.holds, listed.is_joint) for family, listed in NUMERIC_FAMILIES.items()),
    _column_of("state", "of true states"),
    _column_of("sequence", "that tells sequences apart"),
    _column_of("subject", "that says whose a sequence is"),
    _column_of("time", "of times, which must not run backwards"),
    _reading_option("--one-sequence", is_flag=True, help="The rows follow one another, whatever their times and ids."),
    _reading_option("--wide", metavar="FIRST:LAST", callback=_wide, help="Each row is a sequence, in these columns."),
    _reading_option("--columns", metavar="A,B,C", help="Names for the columns of a file that has no header."),
    _reading_option("--missing", metavar="TEXT", multiple=True, help="One more spelling of a missing value, as -9999."),
    _reading_option(
        "--decimal",
        type=click.Choice(["point", "comma"], case_sensitive=False),
        help="The decimal mark, if it is in doubt.",
    ),
)
data = _together(click.argument("data", type=PATH, nargs=-1, required=True), reading)


def refuse_repeats(command: click.Command, arguments: Sequence[str], parent: click.Context) -> None:
    """Click would let the last of `--length 10 --length 20` win without a word."""
    context = click.Context(command, parent, command.name, resilient_parsing=True)
    _, _, given = command.make_parser(context).parse_args(list(arguments))
    for option in given:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag) and given.count(option) > 1:
            raise click.UsageError(f"{max(option.opts, key=len)} takes one value, but is given more than once", context)
