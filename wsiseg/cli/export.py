"""`wsiseg export`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from wsiseg.cli import options
from wsiseg.cli.console import plain, slide_line
from wsiseg.errors import SlideError
from wsiseg.results import exports


def export(
    results: options.Results = Path("results"),
    output: Annotated[Path, Option("--output", "-o", help="The folder for the exported files.")] = Path("export"),
    to: Annotated[exports.Format, Option(case_sensitive=False, help="The format.")] = "csv",
    cell_radius: Annotated[
        float | None, Option(metavar="UM", help="Add cells: nuclei grown by these many µm, up to their neighbours.")
    ] = None,
) -> None:
    """Write each slide's nuclei in another format."""
    from wsiseg.results.ledger import read_ledger
    from wsiseg.results.result import Result
    from wsiseg.results.summary import TABLE

    exports.check_cell_radius(cell_radius)
    rows, any_failed = read_ledger(results), False
    output.mkdir(parents=True, exist_ok=True)
    for row in rows:
        if not row.summary.has_results:
            print(slide_line(row.status, row.name, "nothing to export", row.message))
            any_failed |= (row.folder / TABLE).exists()  # It had results, whose summary is damaged.
        elif row.duplicate_of:
            print(plain(f"{row.name}: exported once, as {row.duplicate_of}"))
        else:
            path = output / f"{row.folder.name}{exports.SUFFIXES[to]}"
            try:
                Result(row.folder, row.summary).export(path, to, cell_radius)
            except SlideError as error:
                print(slide_line("failed", row.name, "", str(error)))
                any_failed = True
            else:
                print(plain(f"{row.name}: {path}{'' if row.counts else ' (rejected in review)'}"))
    if any_failed:
        raise Exit(1)
