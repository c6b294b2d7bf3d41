"""All that follows from a slide's table, as workers write it into a folder of staged outputs. No slide is read.

A file that is not staged is taken from the published results, so these steps serve new and published nuclei alike.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wsiseg import files
from wsiseg.batch.attempt import Attempt
from wsiseg.batch.writing import grading_of
from wsiseg.geometry import Box
from wsiseg.report import pictures
from wsiseg.results.dab_location import flag_dab_outside
from wsiseg.results.figures import add_figures, neighbour_distances
from wsiseg.results.geojson import NEEDED, hot_spot_features, write_geojson
from wsiseg.results.ground import Ground, read_ground
from wsiseg.results.hot_spots import hot_spots
from wsiseg.results.selection import select_nuclei
from wsiseg.results.summary import COMPARISON, GEOJSON, GROUND, PICTURES, REGIONS, TABLE, Summary
from wsiseg.results.table import BBOX, open_table, write_table
from wsiseg.results.tally import Tally
from wsiseg.slides.annotations import Annotation
from wsiseg.slides.regions import read_regions
from wsiseg.slides.slide import Level, Slide
from wsiseg.timing import Stopwatch


def newest(attempt: Attempt, staged: Path, name: str) -> Path:
    """The folder that has the latest version of an output."""
    return staged if (staged / name).exists() else attempt.folder


def _ground(attempt: Attempt, staged: Path) -> Ground:
    ground = read_ground(newest(attempt, staged, GROUND), attempt.folder)
    assert ground is not None
    return ground


def _asked_regions(attempt: Attempt, summary: Summary, canvas: Box) -> list[Annotation]:
    """Regions need only a slide's name, size and bounds, and the summary has those."""
    if attempt.entry.roi is None:
        return []
    assert summary.geojson_offset_px is not None
    level = Level(canvas.right, canvas.bottom, (1, 1), read=NotImplemented)
    stand_in = Slide(attempt.entry.path.name, "", [level], bounds=Box(*summary.geojson_offset_px, *canvas[2:]))
    return read_regions(attempt.entry.roi, stand_in)


def covers_regions(attempt: Attempt, summary: Summary) -> bool:
    ground = read_ground(attempt.folder)
    return ground is not None and ground.covers(_asked_regions(attempt, summary, ground.canvas))


def tabulate_again(attempt: Attempt, watch: Stopwatch, staged: Path, summary: Summary, has_new_regions: bool) -> None:
    """Stage the published table with its derived columns made anew."""
    assert summary.assay is not None
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir()
    ground = _ground(attempt, staged)
    with watch("table"):
        if has_new_regions:
            ground = ground.with_regions(_asked_regions(attempt, summary, ground.canvas))
            select_nuclei(attempt.folder, staged, ground.regions, summary.assay, grading_of(attempt))
            ground.save(staged)
        else:
            table = open_table(attempt.folder / TABLE)
            rows = table.batches([*table.names, BBOX])
            write_table(staged / TABLE, rows, ground.regions, summary.assay, grading_of(attempt))


def outline(attempt: Attempt, watch: Stopwatch, staged: Path, summary: Summary) -> None:
    assert summary.settings is not None and summary.geojson_offset_px is not None
    table, mpp, offset = open_table(staged / TABLE), summary.settings.mpp, summary.geojson_offset_px
    with watch("outlines"):
        spot = hot_spots(table, mpp, summary.types).get(0) if summary.assay == "ihc" else None
        annotations = hot_spot_features(spot, mpp, offset)
        write_geojson(staged / GEOJSON, table.batches(NEEDED), offset, summary.types, annotations)


def describe_nuclei(staged: Path, summary: Summary, tally: Tally, photographs: Callable[[], dict[str, Any]]) -> None:
    """Fill in the figures of `summary`, and stage the table of regions and the pictures."""
    spacing_um = neighbour_distances(tally)
    add_figures(summary, tally, spacing_um, staged)
    flag_dab_outside(summary)
    if summary.status != "partial":
        summary.status = "done" if summary.nuclei else "empty"
    files.write(staged / PICTURES, json.dumps(pictures.draw(photographs(), tally, spacing_um, summary)))


def summarise_again(attempt: Attempt, watch: Stopwatch, staged: Path, summary: Summary) -> Summary:
    summary, has_new_regions = summary.model_copy(deep=True), (staged / GROUND).exists()
    taken = json.loads((attempt.folder / PICTURES).read_bytes())
    if has_new_regions:
        # The scores were of other regions. If this run has true nuclei, it scores them again.
        summary.scores, summary.confusion, summary.truth_notes = {}, {}, []
        taken.pop("comparison", None)
        for outdated in (COMPARISON, REGIONS):
            (attempt.folder / outdated).unlink(missing_ok=True)
    with watch("report"):
        tally = Tally(_ground(attempt, staged), open_table(staged / TABLE), summary.types)
        describe_nuclei(staged, summary, tally, lambda: taken)
    return summary
