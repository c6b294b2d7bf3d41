"""Writing a slide's outputs, as workers do it. Each step writes only into the work folder, and may run twice."""

import json
import shutil
from collections.abc import Iterable
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa

from wsiseg import files
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.worker_state import model_of, slide_of
from wsiseg.batch.workspace import Workspace, workspace
from wsiseg.errors import SlideError
from wsiseg.evaluation.comparison import Comparison
from wsiseg.evaluation.truth import open_truth
from wsiseg.geometry import Box, Pair
from wsiseg.report import pages, pictures
from wsiseg.results import mask
from wsiseg.results.figures import Nearby, Tally, neighbour_distances
from wsiseg.results.flags import quality_flags
from wsiseg.results.geojson import write_geojson
from wsiseg.results.mask import read_mask
from wsiseg.results.spreadsheet import write_csv
from wsiseg.results.summary import GEOJSON, MASK, PICTURES, REGIONS, SUMMARY, TABLE, THUMBNAIL, Summary
from wsiseg.results.table import write_table
from wsiseg.segmentation.plan import Plan, Survey
from wsiseg.slides.annotations import Annotation
from wsiseg.slides.pixel_size import MppSource
from wsiseg.slides.regions import read_regions
from wsiseg.slides.slide import Slide
from wsiseg.timing import Stopwatch

STAGES = (
    "checksum", "survey", "read", "infer", "decode", "refine", "measure", "seams", "mask", "table", "outlines",
    "report", "score",
)  # fmt: skip


def _add_figures(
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


@lru_cache(maxsize=3)
def mask_blocks(space: Workspace) -> list[Box]:
    plan = space.survey.plan
    return sorted({block for tile in range(len(plan.tiles)) for block in plan.reach(tile).cells(mask.BLOCK_PX)})


def prepare_staging(space: Workspace) -> int:
    """Make an empty `staged` ready for the tasks that write into it, and count the mask's blocks."""
    shutil.rmtree(space.staged, ignore_errors=True)
    space.staged.mkdir()
    mask.create_store(space.staged / MASK, space.survey.plan.canvas, space.survey.plan.mpp)
    return len(mask_blocks(space))


def paint(attempt: Attempt, watch: Stopwatch, work: Path, blocks: range) -> None:
    space = workspace(work, attempt.id)
    with watch("mask"):
        for block in mask_blocks(space)[blocks.start : blocks.stop]:
            mask.write_block(space.staged / MASK, space.survey.plan.canvas, block, space.nearby(block))


def tabulate(attempt: Attempt, watch: Stopwatch, work: Path) -> None:
    space = workspace(work, attempt.id)
    with watch("table"):
        write_table(space.staged / TABLE, space.all_nuclei(), space.survey.regions)


def outline(attempt: Attempt, watch: Stopwatch, work: Path) -> None:
    space = workspace(work, attempt.id)
    with watch("outlines"):
        write_geojson(space.staged / GEOJSON, space.all_nuclei(), space.survey.plan.offset)


def summarise(attempt: Attempt, watch: Stopwatch, work: Path, summary: Summary) -> Summary:
    """Stage the report's pictures, and give the summary as far as the nuclei decide it."""
    space = workspace(work, attempt.id)
    plan, total, model = space.survey.plan, space.first_ids[-1] - 1, model_of(attempt)
    notes = [space.part(tile)[1] for tile in range(len(plan.tiles))]
    for note in notes:
        watch.add(note["seconds"])
    summary = _with_plan(summary.model_copy(update={"status": "done" if total else "empty"}), plan)
    summary.unreadable_px = sorted({Box(*box) for note in notes for box in note["unreadable"]})
    summary.status = "partial" if summary.unreadable_px else summary.status
    summary.nuclei, summary.devices = total, sorted({note["device"] for note in notes})
    summary.model, summary.model_licence, summary.versions = model.name, model.card.licence, _versions(attempt.version)
    with watch("report"):
        _add_figures(space.staged, summary, slide_of(attempt), space.survey, space.all_nuclei(), space.nearby)
    return summary


def _with_plan(summary: Summary, plan: Plan) -> Summary:
    summary.height_px, summary.width_px = plan.canvas.shape
    summary.mpp, summary.mpp_source, summary.file_mpp = plan.mpp[0], plan.mpp_source, plan.file_mpp
    summary.geojson_offset_px, summary.reader, summary.focal_plane = plan.offset, plan.reader, plan.plane
    summary.icc_profile = "present, not applied" if plan.has_icc_profile else "none"
    return summary


@lru_cache(maxsize=1)
def _versions(own: str) -> dict[str, str]:
    return {"wsiseg": own} | {
        name: version(name) for name in ("numpy", "openslide-bin", "openvino", "tifffile", "torch")
    }


def finish(attempt: Attempt, watch: Stopwatch, work: Path, summary: Summary) -> None:
    """Stage the mask's coarse levels, the scores, the page and the summary."""
    space = workspace(work, attempt.id)
    with watch("mask"):
        mask.write_coarse_levels(space.staged / MASK, space.survey.plan.canvas)
    _conclude(attempt, watch, summary, space.staged, space.staged)


def revise(attempt: Attempt, watch: Stopwatch, staged: Path, summary: Summary) -> None:
    """Stage a new page and summary for published nuclei, as when there are new true nuclei to score them by."""
    staged.mkdir(exist_ok=True)
    _conclude(attempt, watch, summary, attempt.folder, staged)


def _conclude(attempt: Attempt, watch: Stopwatch, summary: Summary, source: Path, staged: Path) -> None:
    pictures: dict[str, Any] = json.loads((source / PICTURES).read_bytes())
    if attempt.entry.truth or attempt.entry.truth_problem:
        with watch("score"):
            regions = read_regions(attempt.entry.roi, slide_of(attempt)) if attempt.entry.roi else []
            truth = attempt.entry.truth or SlideError(attempt.entry.truth_problem)
            score(summary, pictures, slide_of(attempt), source / MASK, truth, regions)
    files.write(staged / PICTURES, json.dumps(pictures))
    conclude(summary, watch.seconds, attempt.mpp)
    pages.write_report(staged, summary)
    summary.save(staged / SUMMARY)
