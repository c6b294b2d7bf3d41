"""Nuclei and results made up from known values, with no model."""

import json
import zipfile

import numpy as np
import pyarrow as pa

from wsiseg.geometry import Box
from wsiseg.measurements.grading import Grading
from wsiseg.measurements.inputs import Window
from wsiseg.nuclei.instances import Instances, extents
from wsiseg.nuclei.shapes import Shapes
from wsiseg.results.figures import add_figures, neighbour_distances
from wsiseg.results.ground import Areas, Ground
from wsiseg.results.maps import Cover
from wsiseg.results.provenance import Provenance
from wsiseg.results.summary import TABLE, Summary
from wsiseg.results.table import found_rows, open_table, write_table
from wsiseg.results.tally import Tally
from wsiseg.segmentation.plan import TISSUE
from wsiseg.segmentation.table import CARRIED, numbered, with_shapes

GRADING = Grading((0.2, 0.4, 0.6), "nucleus")
TYPES = ("epithelial", "immune", "=1+1")
MPP = (0.5, 0.5)


def window_of(rgb, labels, assay="he", mpp=0.5, probabilities=None, types=()):
    count = int(labels.max())
    found = Instances(labels.astype(np.int32), np.zeros(labels.shape, np.float32), np.ones(count + 1), probabilities)
    boxes = np.ascontiguousarray(extents(found.labels, count)[1:, :4])
    return Window(rgb, found, np.arange(1, count + 1), boxes, Box(0, 0, *labels.shape[::-1]), (mpp, mpp), assay, types)


def random_nuclei(rng, count, box, types=TYPES, assay="ihc"):
    """Rectangles in a box, without ids. Some have no texture, as small nuclei do."""
    corners, sizes = rng.integers(box[:2], np.subtract(box[2:], 12), (count, 2)), rng.integers(4, 12, (count, 2))
    starts = np.r_[0, np.cumsum(sizes[:, 1])].astype(np.int32)
    rows = np.arange(starts[-1]) - np.repeat(starts[:-1], sizes[:, 1])
    runs = np.c_[rows, np.zeros_like(rows), np.repeat(sizes[:, 0], sizes[:, 1])].astype(np.uint16)
    carried = {}
    for name in CARRIED.names:
        is_null = name.startswith("eosin" if assay == "ihc" else "dab") | ("texture" in name) & (
            rng.random(count) < 0.2
        )
        carried[name] = pa.array(rng.random(count, np.float32) ** 2, mask=is_null)
    carried["cell_type"] = pa.array(types or [None], pa.string()).take(rng.integers(len(types) or 1, size=count))
    shapes = Shapes(np.c_[corners, corners + sizes].astype(np.int32), starts, runs)
    return with_shapes(pa.record_batch(carried), shapes, MPP)


def write_tiles(path, tiles, regions=(), assay="ihc"):
    def rows():
        first_id = 1
        for tile in tiles:
            yield found_rows(numbered(tile, first_id))
            first_id += len(tile)

    write_table(path, rows(), list(regions), assay, GRADING)
    return open_table(path)


def write_result(folder, tiles, canvas, regions=(), types=TYPES, assay="ihc", columns=None):
    """The table, regions and summary of a slide that is all tissue."""
    folder.mkdir(parents=True)
    table = write_tiles(folder / TABLE, tiles, regions, assay)
    cover = Cover(np.full((canvas.bottom // 16, canvas.right // 16), TISSUE, np.uint8), (16, 16))
    areas = Areas(canvas.right * canvas.bottom * MPP[0] * MPP[1] / 1e6, 0)
    tally = Tally(Ground(canvas, canvas, MPP, cover, areas, [], list(regions)), table, types)
    settings = Provenance(
        slide_checksum=folder.name, model_checksum="0", stain="slide", refine=False, tile_size=2048, mpp=MPP,
        regions_checksum=None,
    )  # fmt: skip
    summary = Summary(
        slide=folder.name, path=str(folder), status="done", columns=columns or {}, settings=settings, model="made-up",
        assay=assay, types=types, dab=GRADING if assay == "ihc" else None,
    )  # fmt: skip
    add_figures(summary, tally, neighbour_distances(tally), folder)
    summary.save(folder / "summary.json")
    for marked in (folder, folder.parent):
        (marked / ".wsiseg").touch()
    return summary


def features(path):
    with zipfile.ZipFile(path) as archive:
        return [feature for name in archive.namelist() for feature in json.loads(archive.read(name))["features"]]
