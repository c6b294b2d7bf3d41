"""Writing a slide's outputs, as workers do it. Each step writes only into the work folder, and may run twice."""

import json
import shutil
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from wsiseg import files
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.deriving import describe_nuclei, newest
from wsiseg.batch.worker_state import model_of, slide_of
from wsiseg.batch.workspace import Workspace, workspace
from wsiseg.batch.writing import grading_of
from wsiseg.geometry import Box, Pair
from wsiseg.report import pages, pictures
from wsiseg.results import maps, mask
from wsiseg.results.dab_location import dab_outside_percent
from wsiseg.results.flags import quality_flags
from wsiseg.results.ground import Ground
from wsiseg.results.summary import DAB_OUTSIDE_PERCENT, MASK, PICTURES, SUMMARY, TABLE, THUMBNAIL, Summary
from wsiseg.results.table import found_rows, open_table, write_table
from wsiseg.results.tally import Tally
from wsiseg.slides.pixel_size import MppSource
from wsiseg.timing import Stopwatch

STAGES = (
    "checksum", "survey", "read", "infer", "decode", "refine", "measure", "seams", "mask", "table", "outlines",
    "report", "score",
)  # fmt: skip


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


def thin_out(attempt: Attempt, watch: Stopwatch, work: Path) -> None:
    space = workspace(work, attempt.id)
    with watch("mask"):
        mask.write_coarse_levels(space.staged / MASK, space.survey.plan.canvas)


def tabulate(attempt: Attempt, watch: Stopwatch, work: Path, summary: Summary) -> Summary:
    """Stage the table, and give the summary as far as the survey, the model and the tiles decide it."""
    space, model, summary = workspace(work, attempt.id), model_of(attempt), summary.model_copy()
    plan = space.survey.plan
    with watch("table"):
        rows = map(found_rows, space.all_nuclei())
        write_table(space.staged / TABLE, rows, space.survey.regions, plan.assay, grading_of(attempt))
    notes = [space.part(tile)[1] for tile in range(len(plan.tiles))]
    for note in notes:
        watch.add(note["seconds"])
    summary.unreadable_px = sorted({Box(*box) for note in notes for box in note["unreadable"]})
    summary.status = "partial" if summary.unreadable_px else "done"
    summary.devices, summary.versions = sorted({note["device"] for note in notes}), _versions(attempt.version)
    summary.model, summary.model_version, summary.model_licence = model.name, model.version, model.card.licence
    summary.assay, summary.types = plan.assay, model.card.types
    summary.dab = None if plan.is_he else grading_of(attempt)
    summary.height_px, summary.width_px = plan.canvas.shape
    summary.mpp, summary.mpp_source, summary.file_mpp = plan.mpp[0], plan.mpp_source, plan.file_mpp
    summary.geojson_offset_px, summary.reader, summary.focal_plane = plan.offset, plan.reader, plan.plane
    summary.icc_profile = "present, not applied" if plan.has_icc_profile else "none"
    return summary


@lru_cache(maxsize=1)
def _versions(own: str) -> dict[str, str]:
    versions = {"wsiseg": own}
    for name in ("numpy", "openslide-bin", "openvino", "tifffile", "torch"):
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def summarise(attempt: Attempt, watch: Stopwatch, work: Path, summary: Summary) -> Summary:
    """Stage the pictures, and what it takes to derive everything again. Give the summary with its figures."""
    space, slide, summary = workspace(work, attempt.id), slide_of(attempt), summary.model_copy()
    survey, staged = space.survey, space.staged
    with watch("report"):
        ground = Ground.of(survey)
        ground.save(staged)
        maps.write_maps(staged, slide, survey)
        tally = Tally(ground, open_table(staged / TABLE), summary.types)
        if not survey.plan.is_he:
            summary.figures = {DAB_OUTSIDE_PERCENT: dab_outside_percent(slide, survey, tally.table, staged / MASK)}
        files.write(staged / THUMBNAIL, pictures.thumbnail(survey, tally))
        describe_nuclei(staged, summary, tally, lambda: pictures.photograph(slide, survey, tally, summary))
    flags = quality_flags(survey.plan, len(tally.table), summary.figures, summary.unreadable_px)
    summary.flags = flags | summary.flags
    return summary


def ignored_mpp(source: MppSource | None, mpp: Pair, option: float | None) -> list[str]:
    if option and source == "file" and (option, option) != mpp:
        return [f"--mpp was ignored, as the file says {mpp[0]:.4g} µm/px; a manifest's mpp column overrides that."]
    return []


def finish(attempt: Attempt, watch: Stopwatch, staged: Path, summary: Summary, is_scored: bool) -> None:
    """Stage the page and the summary; first the scores, unless the summary `is_scored` as asked already."""
    assert summary.settings is not None
    staged.mkdir(exist_ok=True)
    drawn = json.loads((newest(attempt, staged, PICTURES) / PICTURES).read_bytes())
    if not is_scored:
        from wsiseg.batch import scoring  # It loads SciPy, which a run without true nuclei is spared.

        with watch("score"):
            scoring.score(attempt.entry, slide_of(attempt), summary, drawn, newest(attempt, staged, MASK), staged)
    files.write(staged / PICTURES, json.dumps(drawn))

    spent = {stage: summary.seconds.get(stage, 0) + watch.seconds.get(stage, 0) for stage in STAGES}
    summary.seconds = {stage: round(total, 3) for stage, total in spent.items() if total}
    notes = [*summary.flags.values(), *summary.truth_notes]
    notes += ignored_mpp(summary.mpp_source, summary.settings.mpp, attempt.mpp)
    if summary.status == "empty":
        cause = "No nuclei were found in the tissue." if summary.figures["tissue_mm2"] else "No tissue was found."
        notes.insert(0, cause)
    summary.message = " ".join(notes)
    pages.write_report(staged, summary)
    summary.save(staged / SUMMARY)
