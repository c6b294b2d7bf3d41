"""The `wsiseg` command."""

import signal
import sys
from typing import Annotated

import typer

import wsiseg
from wsiseg.cli import evaluate, export, models, results, run, train, view
from wsiseg.errors import UsageError, WsisegError
from wsiseg.files import printable

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    run.run,
    view.view,
    results.status,
    results.report,
    results.forget,
    export.export,
    evaluate.evaluate,
    train.train,
    models.explain,
    models.models,
):
    app.command()(command)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"wsiseg {wsiseg.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Find every nucleus in H&E and IHC whole-slide images. Start with: wsiseg run slides/"""


def main() -> None:
    """Exit with 2 for wrong usage, 1 for any other failure, and 130 when stopped."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="wsiseg")
    except WsisegError as error:
        print(f"wsiseg: {printable(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        print(f"wsiseg: {printable(error)}. Check the path, its permissions and the free space.", file=sys.stderr)
        sys.exit(1)
