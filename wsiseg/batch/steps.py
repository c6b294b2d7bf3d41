"""The steps of a slide, as workers run them. Each writes only into the work folder, and may safely run twice."""

import hashlib
import json
import shutil
import threading
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from wsiseg import files
from wsiseg.batch import outputs
from wsiseg.batch.folder import WORK, blank_summary
from wsiseg.batch.job import Inspection, Job, Prepared
from wsiseg.batch.workspace import Workspace, workspace
from wsiseg.errors import SlideError
from wsiseg.geometry import Box
from wsiseg.models.card import Model, find_model
from wsiseg.models.devices import choose_device
from wsiseg.report import pages
from wsiseg.results import mask
from wsiseg.results.flags import quality_flags
from wsiseg.results.geojson import write_geojson
from wsiseg.results.summary import GEOJSON, MASK, PICTURES, SUMMARY, TABLE, Provenance, Summary
from wsiseg.results.table import write_table
from wsiseg.segmentation.plan import Plan, Survey
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.tile import segment_tile
from wsiseg.segmentation.whole import segmenter_for
from wsiseg.slides import formats
from wsiseg.slides.opening import open_slide
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.slides.regions import read_regions
from wsiseg.slides.slide import Slide
from wsiseg.timing import Stopwatch

# What a worker keeps between tasks: the slide that each thread last read, and its place among the GPUs.
local = threading.local()


def _slide(job: Job) -> Slide:
    if getattr(local, "run", None) != job.run:
        if getattr(local, "run", None):
            local.run = None
            local.slide.close()
        local.slide, local.run = open_slide(job.entry.path), job.run
    slide: Slide = local.slide
    return slide


def _model(job: Job) -> Model:
    model = find_model(job.method.model)
    if model.checksum != job.method.checksum:
        raise SlideError(f"{model.source}: the model changed during the run. Run the command again.")
    return model


def _survey(job: Job) -> Survey:
    slide = _slide(job)
    size = pixel_size(slide.name, slide.mpp, job.mpp, job.entry.mpp)
    return survey(slide, size, _model(job).card, job.method, job.entry.roi)


@lru_cache(maxsize=3)
def _blocks(space: Workspace) -> list[Box]:
    plan = space.survey.plan
    return sorted({block for tile in range(len(plan.tiles)) for block in plan.reach(tile).cells(mask.BLOCK_PX)})


def inspect(job: Job, watch: Stopwatch) -> Inspection:
    """The survey alone, for a dry run."""
    plan = _survey(job).plan
    problems = [*quality_flags(plan, 0, {}, []).values(), *["Some pixels cannot be read."] * plan.met_unreadable]
    problems += outputs.ignored_mpp(plan.mpp_source, plan.mpp, job.mpp)
    return Inspection((plan.canvas.right, plan.canvas.bottom), plan.mpp[0], plan.tissue_mm2, problems)


def identify(job: Job, watch: Stopwatch) -> tuple[str, tuple[float, float] | None]:
    """(the checksum of the slide's content, the pixel size that it claims). An unusable slide fails at once."""
    slide = _slide(job)
    pixel_size(slide.name, slide.mpp, job.mpp, job.entry.mpp)
    with watch("checksum"):
        return formats.digest(job.entry.files), slide.mpp


def prepare(job: Job, watch: Stopwatch, provenance: Provenance) -> Prepared:
    """Survey the slide, unless an interrupted run with the same settings has."""
    key = hashlib.sha256(f"{job.version} {provenance.model_dump_json()}".encode()).hexdigest()[:16]
    space = Workspace(job.folder / WORK / key)
    found = earlier = space.earlier_survey()
    if found is None or found.plan.met_unreadable:
        with watch("survey"):
            found = _survey(job)
        if earlier is None or earlier.plan != found.plan:
            shutil.rmtree(space.folder, ignore_errors=True)
            space.folder.mkdir()
            space.save_survey(found)
    shutil.rmtree(space.staged, ignore_errors=True)
    for name in ("parts", "seams", "staged"):
        (space.folder / name).mkdir(exist_ok=True)
    space = workspace(space.folder, job.run)
    plan = found.plan
    mask.create_store(space.staged / MASK, plan.canvas, plan.mpp)
    waiting = [tile for tile in range(len(plan.tiles)) if not space.is_finished(tile)]
    return Prepared(space.folder, len(plan.tiles), waiting, len(_blocks(space)))


def segment(job: Job, watch: Stopwatch, work: Path, tiles: list[int]) -> None:
    space = workspace(work, job.run)
    device = choose_device(job.device, getattr(local, "slot", 0))
    segmenter = segmenter_for(_model(job), device, threads=1)
    for tile in tiles:
        own = Stopwatch()
        nuclei, unreadable = segment_tile(_slide(job), space.survey, tile, segmenter, own)
        note = {"unreadable": unreadable, "device": device.partition(":")[0], "seconds": own.seconds}
        space.save_part(tile, nuclei, note)


def settle(job: Job, watch: Stopwatch, work: Path, tiles: range) -> list[int]:
    with watch("seams"):
        return [workspace(work, job.run).settle(tile) for tile in tiles]


def paint(job: Job, watch: Stopwatch, work: Path, blocks: range) -> None:
    space = workspace(work, job.run)
    with watch("mask"):
        for block in _blocks(space)[blocks.start : blocks.stop]:
            mask.write_block(space.staged / MASK, space.survey.plan.canvas, block, space.nearby(block))


def tabulate(job: Job, watch: Stopwatch, work: Path) -> None:
    space = workspace(work, job.run)
    with watch("table"):
        write_table(space.staged / TABLE, space.all_nuclei(), space.survey.regions)


def outline(job: Job, watch: Stopwatch, work: Path) -> None:
    space = workspace(work, job.run)
    with watch("outlines"):
        write_geojson(space.staged / GEOJSON, space.all_nuclei(), space.survey.plan.offset)


def describe(job: Job, watch: Stopwatch, work: Path, provenance: Provenance) -> Summary:
    """Stage the report's pictures, and give the summary as far as the nuclei decide it."""
    space = workspace(work, job.run)
    plan, total, model = space.survey.plan, space.first_ids[-1] - 1, _model(job)
    notes = [space.part(tile)[1] for tile in range(len(plan.tiles))]
    for note in notes:
        watch.add(note["seconds"])
    summary = _with_plan(blank_summary(job.entry, "done" if total else "empty"), plan)
    summary.unreadable_px = sorted({Box(*box) for note in notes for box in note["unreadable"]})
    summary.status = "partial" if summary.unreadable_px else summary.status
    summary.nuclei, summary.settings, summary.devices = total, provenance, sorted({note["device"] for note in notes})
    summary.model, summary.model_licence, summary.versions = model.name, model.card.licence, _versions(job.version)
    with watch("report"):
        outputs.describe(space.staged, summary, _slide(job), space.survey, space.all_nuclei(), space.nearby)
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


def finish(job: Job, watch: Stopwatch, work: Path, summary: Summary) -> None:
    """Stage the mask's coarse levels, the scores, the page and the summary."""
    space = workspace(work, job.run)
    with watch("mask"):
        mask.write_coarse_levels(space.staged / MASK, space.survey.plan.canvas)
    _conclude(job, watch, summary, space.staged, space.staged)


def revise(job: Job, watch: Stopwatch, staged: Path, summary: Summary) -> None:
    """Stage a new page and summary for published nuclei, as when there are new true nuclei to score them by."""
    staged.mkdir(exist_ok=True)
    _conclude(job, watch, summary, job.folder, staged)


def _conclude(job: Job, watch: Stopwatch, summary: Summary, source: Path, staged: Path) -> None:
    pictures: dict[str, Any] = json.loads((source / PICTURES).read_bytes())
    if job.entry.truth or job.entry.truth_problem:
        with watch("score"):
            regions = read_regions(job.entry.roi, _slide(job)) if job.entry.roi else []
            truth = job.entry.truth or SlideError(job.entry.truth_problem)
            outputs.score(summary, pictures, _slide(job), source / MASK, truth, regions)
    files.write(staged / PICTURES, json.dumps(pictures))
    outputs.conclude(summary, watch.seconds, job.mpp)
    pages.write_report(staged, summary)
    summary.save(staged / SUMMARY)
