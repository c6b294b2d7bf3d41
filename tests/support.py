"""Slides to test with, and ways to run and compare."""

import csv
import json
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import shapely
import tifffile

import wsiseg
from wsiseg.evaluation.scores import Overlaps
from wsiseg.evaluation.truth import open_truth
from wsiseg.geometry import Box
from wsiseg.nuclei.instances import Instances, extents
from wsiseg.nuclei.shapes import enlarge
from wsiseg.slides.opening import open_slide
from wsiseg.slides.slide import View

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "sample_data/synthetic-he.svs"
SAMPLE_TRUTH = ROOT / "sample_data/truth/synthetic-he.geojson"
WSISEG = [sys.executable, "-m", "wsiseg"]


@cache
def _sample():
    with open_slide(SAMPLE) as slide:
        return View(slide, (1, 1)).read(slide.canvas), open_truth(SAMPLE_TRUTH, slide, (0.25, 0.25)).read(slide.canvas)


def field(size=512, step=1):
    """(rgb, labels) of a busy part of the sample slide, at 0.25 * step µm/px."""
    rgb, labels = (array[::step, ::step] for array in _sample())
    start = min(1000 // step, len(rgb) - size)
    return tuple(array[start : start + size, start : start + size].copy() for array in (rgb, labels))


def write_svs(path, rgb, mpp=0.25, colours="rgb", note=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        path, rgb, tile=(240, 240), compression="jpeg", compressionargs={"level": 90, "outcolorspace": colours},
        description=f"Aperio|MPP = {mpp}{note}", metadata=None,
    )  # fmt: skip
    return path


def write_ome(path, pixels, mpp=(0.25, 0.25), axes="YXS", photometric="rgb", metadata=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"axes": axes, "PhysicalSizeX": mpp[0], "PhysicalSizeY": mpp[1]} | (metadata or {})
    tifffile.imwrite(path, pixels, ome=True, photometric=photometric, metadata=metadata, **options)
    return path


def write_leica(path, rgb, canvas, offset):
    """`rgb`, at 0.5 µm/px, as the only scanned part of a larger canvas. Pairs are (x, y)."""

    def size(x, y, unit=1, name="size"):
        return f'{name}X="{x * unit}" {name}Y="{y * unit}"'

    own = rgb.shape[1::-1]
    xml = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection name="c" {size(*canvas, 500)}><image name="i">
    <pixels {size(*own)}><dimension {size(*own)} r="0" ifd="0"/></pixels>
    <view {size(*own, 500)} {size(*offset, 500, "offset")}/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>
    <illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
    </image></collection></scn>"""
    tifffile.imwrite(
        path, rgb, bigtiff=True, description=xml, tile=(256, 256), compression="zlib",
        resolution=(20_000, 20_000), resolutionunit="CENTIMETER", metadata=None,
    )  # fmt: skip
    return path


def spoil_tile(path, index):
    """Overwrite one tile's bytes with zeros."""
    with tifffile.TiffFile(path) as tiff:
        start, count = tiff.pages[0].dataoffsets[index], tiff.pages[0].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(count))


def write_annotations(path, *annotations):
    """Each annotation is (a geometry, its properties)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    features = [{"type": "Feature", "geometry": g.__geo_interface__, "properties": p} for g, p in annotations]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def shapes_from(labels):
    """The shapes of a label image whose labels count from 1."""
    count, box = int(labels.max()), Box(0, 0, *labels.shape[::-1])
    found = Instances(labels.astype(np.int32), np.where(labels > 0, 1, -1).astype(np.float32), np.ones(count + 1))
    return enlarge(found, np.arange(1, count + 1), extents(found.labels, count)[1:, :4], box, (1, 1), box)


def scores(truth, found):
    return Overlaps([(truth, found)]).scores()


def outlines(table):
    return shapely.from_wkb(table["outline"].to_numpy())


def cli(*arguments, status=0, **options):
    """What the command printed."""
    command = [*WSISEG, *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600, **options)
    assert done.returncode == status and "Traceback" not in done.stdout, done.stdout
    return done.stdout


def start_cli(*arguments, **options):
    return subprocess.Popen([*WSISEG, *map(str, arguments)], stdout=subprocess.PIPE, text=True, **options)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def parts(results):
    """The checkpoints that there are. A run that ends removes them, maybe while they are being listed."""
    try:
        return {path: path.stat().st_mtime_ns for path in results.glob("*/.work/*/parts/[0-9]*")}
    except FileNotFoundError:
        return {}


def rows_of(results):
    with (results / "summary.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def results_in(results):
    return [wsiseg.open_result(results / row["output"]) for row in rows_of(results)]


def assert_same_nuclei(a, b):
    assert a.table().equals(b.table()) and len(a.table())
    assert np.array_equal(a.mask()[:], b.mask()[:])
