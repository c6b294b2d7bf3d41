"""Finding a slide's nuclei, as workers do it. Each step writes only into the work folder, and may run twice."""

import hashlib
import shutil
from pathlib import Path

from wsiseg.batch import outputs
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.finding import Inspection, Prepared
from wsiseg.batch.worker_state import model_of, slide_of
from wsiseg.batch.workspace import Workspace, workspace
from wsiseg.cluster.slots import worker_slot
from wsiseg.models.card import find_model
from wsiseg.models.devices import choose_device
from wsiseg.results.flags import quality_flags
from wsiseg.results.journal import Content
from wsiseg.results.provenance import Provenance
from wsiseg.results.publishing import WORK
from wsiseg.results.summary import Summary
from wsiseg.segmentation.misread import misread_by_0_2
from wsiseg.segmentation.plan import Survey
from wsiseg.segmentation.scale_check import checked
from wsiseg.segmentation.survey import survey
from wsiseg.segmentation.tile import segment_tile
from wsiseg.segmentation.whole import segmenter_for
from wsiseg.slides import formats
from wsiseg.slides.pixel_size import pixel_size
from wsiseg.timing import Stopwatch


def _survey(attempt: Attempt) -> Survey:
    slide = slide_of(attempt)
    size = pixel_size(slide.name, slide.mpp, attempt.mpp, attempt.entry.mpp)
    return survey(slide, size, model_of(attempt).card, attempt.method, attempt.entry.roi, attempt.assay)


def _checked_survey(attempt: Attempt) -> Survey:
    """One network judges the pixel size, whatever the run's model and device."""
    return checked(slide_of(attempt), _survey(attempt), segmenter_for(find_model("compact"), "cpu", threads=1))


def inspect(attempt: Attempt) -> Inspection:
    """The survey alone, for a dry run."""
    plan = _checked_survey(attempt).plan
    problems = [*quality_flags(plan, 0, {}, []).values(), *["Some pixels cannot be read."] * plan.met_unreadable]
    problems += outputs.ignored_mpp(plan.mpp_source, plan.mpp, attempt.mpp)
    return Inspection((plan.canvas.right, plan.canvas.bottom), plan.mpp[0], plan.tissue_mm2, problems)


def identify(attempt: Attempt, watch: Stopwatch, stamp: str, checksum: str | None) -> Content:
    """An unusable slide fails at once."""
    slide = slide_of(attempt)
    pixel_size(slide.name, slide.mpp, attempt.mpp, attempt.entry.mpp)
    with watch("checksum"):
        checksum = checksum or formats.digest(attempt.entry.files)
    return Content(stamp=stamp, checksum=checksum, file_mpp=slide.mpp, release=attempt.version)


def recheck(attempt: Attempt, old: Summary) -> str | None:
    """Survey a slide again, and say what its results of format 1 got wrong."""
    assert old.settings is not None
    found = _survey(attempt)
    plan = found.plan
    if "not H&E" in old.flags:
        return "its stain"
    if plan.mpp != old.settings.mpp and "file" in (plan.mpp_source, old.mpp_source):
        return "its pixel size"
    return misread_by_0_2(slide_of(attempt), found)


def prepare(attempt: Attempt, watch: Stopwatch, provenance: Provenance) -> Prepared:
    """Survey the slide, unless an interrupted run with the same settings has."""
    key = hashlib.sha256(f"{attempt.version} {provenance.fingerprint}".encode()).hexdigest()[:16]
    space = Workspace(attempt.folder / WORK / key)
    found = earlier = space.earlier_survey()
    if found is None or found.plan.met_unreadable:
        with watch("survey"):
            found = _checked_survey(attempt)
        if earlier is None or earlier.plan != found.plan:
            shutil.rmtree(space.folder, ignore_errors=True)
            space.folder.mkdir()
            space.save_survey(found)
    for name in ("parts", "seams"):
        (space.folder / name).mkdir(exist_ok=True)
    space = workspace(space.folder, attempt.id)
    plan = found.plan
    waiting = [tile for tile in range(len(plan.tiles)) if not space.is_finished(tile)]
    return Prepared(space.folder, len(plan.tiles), waiting, outputs.prepare_staging(space), plan.is_he)


def segment(attempt: Attempt, work: Path, tiles: list[int]) -> None:
    space = workspace(work, attempt.id)
    device = choose_device(attempt.device, worker_slot())
    segmenter = segmenter_for(model_of(attempt), device, threads=1)
    for tile in tiles:
        own = Stopwatch()
        nuclei, unreadable = segment_tile(slide_of(attempt), space.survey, tile, segmenter, own)
        note = {"unreadable": unreadable, "device": device.partition(":")[0], "seconds": own.seconds}
        space.save_part(tile, nuclei, note)


def settle(attempt: Attempt, watch: Stopwatch, work: Path, tiles: range) -> list[int]:
    with watch("seams"):
        return [workspace(work, attempt.id).settle(tile) for tile in tiles]
