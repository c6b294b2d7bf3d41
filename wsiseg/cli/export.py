"""`wsiseg export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from wsiseg.cli import options
from wsiseg.cli.console import plain, slide_line


def export(
    results: options.Results = Path("results"),
    output: Annotated[Path, Option("--output", "-o", help="The folder for the exported files.")] = Path("export"),
    to: Annotated[Literal["csv", "tiatoolbox"], Option(help="CSV tables, or TIAToolbox annotation stores.")] = "csv",
) -> None:
    """Write each slide's table of nuclei in another format."""
    from wsiseg.batch.folder import require
    from wsiseg.results.ledger import read_batch
    from wsiseg.results.result import Result

    require(results)
    output.mkdir(parents=True, exist_ok=True)
    for name, summary in read_batch(results).items():
        if summary.has_results:
            result, path = Result(results / name, summary), output / f"{name}{'.csv' if to == 'csv' else '.db'}"
            (result.to_csv if to == "csv" else result.to_tiatoolbox)(path)
            print(plain(f"{summary.slide}: {path}"))
        else:
            print(slide_line(summary.status, summary.slide, "nothing to export", ""))
