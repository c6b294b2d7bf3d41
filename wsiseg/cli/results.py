"""The commands that work on a results folder."""

from pathlib import Path

from typer import Exit

from wsiseg.cli import options
from wsiseg.cli.console import plain, slide_line, tally


def status(results: options.Results = Path("results")) -> None:
    """Show a running or finished batch."""
    from wsiseg.batch.folder import require
    from wsiseg.batch.progress import live_runs
    from wsiseg.cli.progress import describe
    from wsiseg.results.ledger import read_batch

    require(results)
    slides, runs = list(read_batch(results).values()), live_runs(results)
    for summary in slides:
        if summary.status in ("failed", "partial"):
            print(slide_line(summary.status, summary.slide, "", summary.message))
    print(f"{tally(summary.status for summary in slides)}; {sum(summary.nuclei or 0 for summary in slides):,} nuclei.")
    for run in runs:
        print(plain(f"Running on {run.host}: {describe(run)}"))
        for name, stage in run.active.items():
            print(plain(f"  {name}: {stage}"))
    if not runs and any(summary.status == "pending" for summary in slides):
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
