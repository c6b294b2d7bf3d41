"""The commands that work on a results folder."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from wsiseg.cli import options
from wsiseg.cli.console import nuclei_in, plain, slide_line, tally
from wsiseg.errors import UsageError


def status(results: options.Results = Path("results")) -> None:
    """Show a running or finished batch."""
    from wsiseg.batch.progress import live_runs
    from wsiseg.cli.progress import how_far
    from wsiseg.results.ledger import read_ledger

    rows, runs = read_ledger(results), live_runs(results)
    for row in rows:
        if row.status in ("failed", "partial") or row.note:
            print(slide_line(row.status, row.name, "", row.message))
    if unseen := [row for row in rows if not row.seen]:
        print("The last run did not see these slides. To drop their rows: wsiseg forget RESULTS --unseen")
        for row in unseen:
            print(plain(f"  {row.name}: {row.path}"))
    copies = sum(row.duplicate_of is not None for row in rows)
    once = f" Duplicates, which are counted once: {copies:,}." if copies else ""
    print(plain(f"{tally(row.status for row in rows)}; {nuclei_in(row.summary for row in rows if row.counts)}.{once}"))
    for run in runs:
        print(plain(f"Running on {run.host}: {how_far(run)}"))
        for name, stage in run.active.items():
            print(plain(f"  {name}: {stage}"))
    if not runs and any(row.status == "pending" and row.seen for row in rows):
        print("Nothing is running. The same `wsiseg run` command carries on with the pending slides.")


def report(results: options.Results = Path("results")) -> None:
    """Rebuild the pages and summary.csv, without segmenting again."""
    from wsiseg.batch.folder import rebuild_pages

    count, problems = rebuild_pages(results)
    for problem in problems:
        print(plain(problem))
    print(plain(f"Rebuilt {count:,} reports. Open {results / 'index.html'}"))
    if problems:
        raise Exit(1)


def forget(
    results: options.Results,
    slides: Annotated[list[str] | None, Argument(metavar="[SLIDE]...", help="Names or paths in summary.csv.")] = None,
    unseen: Annotated[bool, Option("--unseen", help="Every slide that the last run did not see.")] = False,
) -> None:
    """Drop slides from a results folder. Their results are set aside, not deleted."""
    from wsiseg.batch import folder
    from wsiseg.results.ledger import read_ledger
    from wsiseg.results.publishing import SET_ASIDE

    rows = read_ledger(results)
    if not slides and not unseen:
        raise UsageError("Name the slides to drop, or give --unseen.")
    chosen = [row for row in rows if unseen and not row.seen]
    for slide in slides or []:
        named = [row for row in rows if row.name == slide]
        matches = named or [row for row in rows if row.path == Path(os.path.abspath(slide))]
        if not matches:
            raise UsageError(f"{slide}: {results} has no such slide. Give a name or a path from summary.csv.")
        if len(named) > 1:
            raise UsageError(f"{slide}: {len(named)} slides have that name. Give a path, such as {named[0].path}.")
        chosen += [row for row in matches if row not in chosen]
    folder.forget(results, chosen)
    for row in chosen:
        print(plain(f"Dropped {row.name} ({row.path})."))
    print(plain(f"Results that no other row shares are in {results / SET_ASIDE}." if chosen else "Nothing to drop."))
