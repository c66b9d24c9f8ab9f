"""Builds the command line from its commands, and turns errors into one line each."""

import atexit
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

import typer

from asmscope.cli import COMMANDS
from asmscope.cli.options import expand_groups
from asmscope.core.cleanup import sweeping_on_signals
from asmscope.core.errors import AsmscopeError
from asmscope.core.text import printable
from asmscope.workflows.parallel import forking_allowed

EXIT_BAD_INPUT = 2


def make_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="See what GPU compilers emitted, and why one kernel is slower than another.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    for name in commands:
        app.command(name)(expand_groups(importlib.import_module(f"asmscope.cli.{name}").command))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"asmscope {version('asmscope')}")
        raise typer.Exit


def _options(
    _version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


def run(arguments: list[str] | None) -> None:
    gc.set_threshold(20_000)  # commands build large structures and keep them to the end
    atexit.register(gc.freeze)  # and the last collection need not look through them
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows redirects in its code page
    first = sys.argv[1:2] if arguments is None else arguments[:1]
    named = [each for each in first if each in COMMANDS]  # the others need not be loaded
    try:
        try:
            with sweeping_on_signals(), forking_allowed():
                make_app(named or COMMANDS)(arguments, prog_name="asmscope")
        finally:
            _flush()
    except BrokenPipeError:
        _discard_output()
    except (AsmscopeError, OSError, RuntimeError) as error:
        # Before Python 3.13, `Path.resolve` raises RuntimeError for a loop of links.
        if isinstance(error, RuntimeError) and not str(error).startswith("Symlink loop"):
            raise
        print(f"asmscope: {printable(_message(error))}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)


def _open_closed_streams() -> None:
    """`>&-` asks for no output. Left closed, its number would go to the next file opened."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode, encoding="utf-8")  # noqa: PTH123, SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        _discard_output()
        if not isinstance(error, BrokenPipeError):  # the reader, such as `head`, has all it wants
            raise OSError(error.errno, error.strerror, "standard output") from None


def _discard_output() -> None:
    """Else Python would try to write it again as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
