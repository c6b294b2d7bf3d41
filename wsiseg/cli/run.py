"""`wsiseg run`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from wsiseg.cli import options
from wsiseg.cli.console import Remarks, duration, nuclei_in, plain, slide_line, tally

if TYPE_CHECKING:
    from wsiseg.batch.dry_run import Checked
    from wsiseg.results.summary import Summary
    from wsiseg.settings import Settings


def run(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Slides, folders of slides or CSV manifests.")],
    output: Annotated[Path, Option("--output", "-o", help="The results folder.")] = Path("results"),
    model: options.Model = None,
    refine: options.Refine = None,
    stain: options.Stain = None,
    assay: options.Assay = None,
    dab_thresholds: Annotated[
        str | None, Option(metavar="A,B,C", help="The DAB densities of 1+, 2+ and 3+. By default, 0.2,0.4,0.6.")
    ] = None,
    dab_in: Annotated[
        Literal["nucleus", "ring"] | None, Option(help="Score DAB in the nucleus (the default), or in a ring round it.")
    ] = None,
    mpp: options.Mpp = None,
    roi: Annotated[Path | None, Option(metavar="DIR", help="Segment only inside these QuPath annotations.")] = None,
    truth: options.Truth = None,
    tile_size: options.TileSize = None,
    workers: Annotated[int | None, Option(help="Local worker processes. By default, one for each core.")] = None,
    device: options.Device = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS|FILE", help="Join a running Dask cluster.")] = None,
    cluster: Annotated[Literal["slurm", "pbs", "sge", "lsf"] | None, Option(help="Start the workers as jobs.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Take the Ith of N shares of the slides, from 1.")] = None,
    min_age_minutes: Annotated[float | None, Option(help="Leave slides that changed more recently for later.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="Settings in TOML. Options override them.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the slides, and estimate time and disk.")] = False,
    overwrite: Annotated[bool | None, Option("--overwrite", help="Replace results that have other settings.")] = None,
) -> None:
    """Segment slides. The same command again carries on where it stopped."""
    given = {name: value for name, value in locals().items() if name not in ("inputs", "output", "config", "dry_run")}
    from wsiseg.settings import Settings, load

    if not (_check if dry_run else _segment)(inputs, output, load(Settings, config, given)):
        raise Exit(1)


def _segment(inputs: list[Path], output: Path, settings: Settings) -> bool:
    start = time.monotonic()
    from wsiseg.batch.runner import run_batch
    from wsiseg.cli.progress import watching

    try:
        with watching() as observer:
            endings = run_batch(inputs, output, settings, observer)
    except KeyboardInterrupt:
        print("Stopped. The same command carries on from here.")
        raise
    summaries = [ending.summary for ending in endings]
    counted = list({ending.folder: ending.summary for ending in endings if ending.summary.has_results}.values())
    if outdated := sum(ending.is_outdated for ending in endings):
        print(
            f"Kept the results of {outdated:,} slide{'s' * (outdated > 1)}, made with the weights or defaults of an "
            "earlier release. They are not pooled with newer ones. To redo them, add --overwrite."
        )
    _print_pooled_scores(counted)
    statuses, spent = tally(summary.status for summary in summaries), duration(time.monotonic() - start)
    print(plain(f"{statuses}; {nuclei_in(counted)} in {spent}. Open {output / 'index.html'}"))
    return all(summary.succeeded for summary in summaries)


def _print_pooled_scores(summaries: list[Summary]) -> None:
    """The score of a type is defined over a whole set, so no slide's line can give it."""
    scored = [summary for summary in summaries if summary.confusion]
    if len({(summary.model_version, tuple(summary.types)) for summary in scored}) != 1:
        return
    from wsiseg.cli.scores import print_by_centres
    from wsiseg.evaluation.confusion import Confusion

    confusions = [Confusion.of_matrix(summary.confusion, summary.types) for summary in scored]
    if any(each.labelled_types for each in confusions) or any("aji" not in summary.scores for summary in scored):
        print_by_centres({}, confusions)


def _check(inputs: list[Path], output: Path, settings: Settings) -> bool:
    from wsiseg.batch.dry_run import dry_run

    verdicts, remarks = [], Remarks()

    def show(slide: Checked) -> None:
        verdicts.append("refused" if not slide.inspection else "done" if slide.is_done else "ready")
        facts, problems = "", slide.error
        if found := slide.inspection:
            facts = "{:,} x {:,} px, {:.4g} µm/px, {:.3g} mm² of tissue".format(
                *found.size_px, found.mpp, found.tissue_mm2
            )
            said = (remarks.shorten(slide.name, text, "(See above.)") for text in found.problems)
            problems = " ".join(said)
        print(slide_line(verdicts[-1], slide.name, facts, problems), flush=True)

    estimate = dry_run(inputs, output, settings, show)
    disk = f"{estimate.megabytes / 1000:.1f} GB" if estimate.megabytes >= 1000 else f"{estimate.megabytes:.0f} MB"
    print(
        f"{verdicts.count('ready'):,} ready, {verdicts.count('done'):,} done, {verdicts.count('refused'):,} refused. "
        f"If the tissue is dense, expect about {duration(estimate.seconds)} with {estimate.workers} CPU workers, "
        f"and {disk} of disk."
    )
    return "refused" not in verdicts
