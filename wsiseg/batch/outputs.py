"""Filling in a slide's summary, and gathering the pictures of its report."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from wsiseg import files
from wsiseg.errors import SlideError
from wsiseg.evaluation.comparison import Comparison
from wsiseg.evaluation.truth import open_truth
from wsiseg.geometry import Pair
from wsiseg.report import pictures
from wsiseg.results.figures import Nearby, Tally, neighbour_distances
from wsiseg.results.flags import quality_flags
from wsiseg.results.mask import read_mask
from wsiseg.results.spreadsheet import write_csv
from wsiseg.results.summary import PICTURES, REGIONS, THUMBNAIL, Summary
from wsiseg.segmentation.plan import Survey
from wsiseg.slides.annotations import Annotation
from wsiseg.slides.pixel_size import MppSource
from wsiseg.slides.slide import Slide

STAGES = (
    "checksum", "survey", "read", "infer", "decode", "refine", "measure", "seams", "mask", "table", "outlines",
    "report", "score",
)  # fmt: skip


def describe(
    folder: Path, summary: Summary, slide: Slide, survey: Survey, batches: Iterable[pa.RecordBatch], nearby: Nearby
) -> None:
    """Add the figures and flags to `summary`, and write the pictures and the table of regions into `folder`."""
    tally = Tally(survey, batches, summary.nuclei or 0)
    spacing = neighbour_distances(survey.plan, tally, nearby)
    summary.figures, summary.regions = tally.figures(spacing), tally.regions()
    summary.flags = quality_flags(survey.plan, tally.total, summary.figures, summary.unreadable_px)
    drawn: dict[str, Any] = {"overview": pictures.overview(tally, summary.unreadable_px)}
    if tally.total:
        drawn["crops"], drawn["stains"] = pictures.crops(slide, tally, nearby)
        drawn |= {"density": pictures.density_map(tally), "histograms": pictures.histograms(tally, spacing)}
    files.write(folder / PICTURES, json.dumps(drawn))
    files.write(folder / THUMBNAIL, pictures.thumbnail(tally))
    if summary.regions:
        rows = ({"region": r.name, "class": r.kind, "nuclei": r.nuclei, **r.figures} for r in summary.regions)
        write_csv(folder / REGIONS, rows)


def score(
    summary: Summary,
    drawn: dict[str, Any],
    slide: Slide,
    store: Path,
    truth: Path | SlideError,
    regions: list[Annotation],
) -> None:
    """Add the scores and their picture. Labels that are missing or unfit cost the slide its scores, not its nuclei."""
    assert summary.settings is not None
    summary.scores, mpp = {}, summary.settings.mpp
    summary.flags.pop("not scored", None)
    try:
        if isinstance(truth, SlideError):
            raise truth
        comparison = Comparison(open_truth(truth, slide, mpp), partial(read_mask, store, slide.canvas), regions)
        summary.scores, drawn["comparison"] = comparison.overlaps.scores(), comparison.picture(slide, mpp)
    except SlideError as error:
        summary.flags["not scored"] = files.printable(error)


def ignored_mpp(source: MppSource | None, mpp: Pair, option: float | None) -> list[str]:
    if option and source == "file" and (option, option) != mpp:
        return [f"--mpp was ignored, as the file says {mpp[0]:.4g} µm/px; a manifest's mpp column overrides that."]
    return []


def conclude(summary: Summary, seconds: dict[str, float], mpp_option: float | None) -> None:
    """Add the last stages' seconds, and put the flags into the message."""
    assert summary.settings is not None
    spent = {stage: summary.seconds.get(stage, 0) + seconds.get(stage, 0) for stage in STAGES}
    summary.seconds = {stage: round(total, 3) for stage, total in spent.items() if total}
    notes = [*summary.flags.values(), *ignored_mpp(summary.mpp_source, summary.settings.mpp, mpp_option)]
    if summary.status == "empty":
        notes.insert(
            0, "No nuclei were found in the tissue." if summary.figures["tissue_mm2"] else "No tissue was found."
        )
    summary.message = " ".join(notes)
