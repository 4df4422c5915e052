"""The entry point: exit codes, and messages instead of tracebacks."""

import gc
import io
import logging
import os
import signal
import sys
from typing import Any, NoReturn

import click

import hmmcos
from hmmcos.cli.fit import fit
from hmmcos.cli.judge import advise, evaluate, predict
from hmmcos.cli.options import refuse_repeats
from hmmcos.cli.run import init, run
from hmmcos.cli.sequences import decode, sample, score
from hmmcos.errors import InputError, command_line, log, printable

BAD_INPUT, INTERRUPTED, TERMINATED = 2, 130, 143
COMMANDS = {
    "Judge a model": [predict, advise, evaluate],
    "Work with your data": [fit, decode, score, sample],
    "Run studies": [run, init],
}


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which is how a batch system says Ctrl-C."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def _say(message: str) -> None:
    click.echo(printable(message), err=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(f"note: {record.getMessage()}")


class _Commands(click.Group):
    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, commands in COMMANDS.items():
            with formatter.section(job):
                formatter.write_dl([(f"{c.name:{width}}", c.get_short_help_str(80)) for c in commands])

    def resolve_command(self, context: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(context, args)
        if command and not context.resilient_parsing:
            refuse_repeats(command, rest, context)
        return name, command, rest

    def invoke(self, context: click.Context) -> Any:
        notes = _Notes()
        log.setLevel(logging.INFO)
        log.addHandler(notes)
        try:
            with command_line():
                return super().invoke(context)
        except InputError as error:
            _say(str(error))
        except BrokenPipeError:
            raise
        except OSError as error:
            _say(f"{error.filename or 'hmmcos'}: {error.strerror or error}")
        except MemoryError:
            _say("out of memory; try fewer --jobs or shorter sequences")
        except KeyboardInterrupt as interrupt:
            _say(" ".join(["interrupted.", *getattr(interrupt, "__notes__", [])]))
            raise SystemExit(TERMINATED if isinstance(interrupt, _Terminated) else INTERRUPTED) from None
        finally:
            log.removeHandler(notes)
            log.setLevel(logging.NOTSET)
        raise SystemExit(BAD_INPUT)


@click.group(
    cls=_Commands,
    commands=[command for commands in COMMANDS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(hmmcos.__version__, prog_name="hmmcos", message="%(prog)s %(version)s")
def cli() -> None:
    """How accurately can this hidden Markov model be decoded?

    \b
    Examples:
      hmmcos init
      hmmcos run configs/table1.yaml --check
      hmmcos predict scenarios/casino.yaml --length 300
      hmmcos fit labelled.csv -o model.yaml

    Exit codes: 0 done, 1 a check failed, 2 bad input, 130 interrupted, 143 terminated.
    """


def main() -> None:
    # Idle BLAS threads spin, and would take the CPUs from ours.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing Numba makes many objects and no garbage, which the collector would walk again and again.
    gc.set_threshold(200_000, 20, 20)
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, _terminate)
    try:
        cli(prog_name="hmmcos")
    except SystemExit as end:
        if end.code in (INTERRUPTED, TERMINATED):
            os._exit(end.code)  # a normal exit would wait for the threads to finish their trials
        gc.freeze()
        raise
