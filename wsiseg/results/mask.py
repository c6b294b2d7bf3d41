"""The mask pyramid: NGFF 0.4 on Zarr format 2, the one form that QuPath, napari and vizarr all read.

Pixel (x, y) of level k is level-0 pixel (x * 2**k, y * 2**k), so no level holds an id that level 0 lacks.
Chunks have one writer each, and empty ones are not stored. They are written as plain files: zarr takes twice as long.
"""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from numcodecs import Blosc
from numpy.typing import NDArray

from wsiseg import files
from wsiseg.geometry import Box, Pair
from wsiseg.nuclei.shapes import paint
from wsiseg.segmentation.table import column, shapes_of, touching

CHUNK_PX = 1024
# One task paints these many levels of a block, which is one chunk of the last of them.
PAINTED_LEVELS = 4
BLOCK_PX = CHUNK_PX << PAINTED_LEVELS - 1
CODEC = Blosc("zstd", 1, Blosc.NOSHUFFLE, 1 << 18)

OME_XML = """<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image ID="Image:0" Name="nuclei">
<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="int32" SizeX="{}" SizeY="{}" SizeZ="1" SizeC="1" SizeT="1"
 PhysicalSizeX="{}" PhysicalSizeY="{}"><Channel ID="Channel:0:0" SamplesPerPixel="1"/><MetadataOnly/></Pixels>
</Image></OME>
"""


def level_boxes(canvas: Box) -> list[Box]:
    """Each level's extent, down to one that fits in a chunk."""
    levels = [canvas]
    while max(levels[-1].shape) > CHUNK_PX:
        levels.append(levels[-1].scale(0.5, 0.5))
    return levels


def _chunk_shape(level: Box) -> tuple[int, int]:
    return min(level.bottom, CHUNK_PX), min(level.right, CHUNK_PX)


def _write_chunk(store: Path, level: int, cell: Box, labels: NDArray[np.int32]) -> None:
    path = store / f"{level}/{cell.top // CHUNK_PX}/{cell.left // CHUNK_PX}"
    path.parent.mkdir(exist_ok=True)
    files.write(path, CODEC.encode(np.ascontiguousarray(labels, "<i4")))


def create_store(store: Path, canvas: Box, mpp: Pair) -> None:
    """The metadata of a mask that is all background."""
    levels = level_boxes(canvas)
    datasets = [
        {"path": str(k), "coordinateTransformations": [{"type": "scale", "scale": [mpp[1] * 2**k, mpp[0] * 2**k]}]}
        for k in range(len(levels))
    ]
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    pyramid = {"version": "0.4", "name": "nuclei", "type": "nearest", "axes": axes, "datasets": datasets}
    documents: dict[str, object] = {".zattrs": {"multiscales": [pyramid], "image-label": {"version": "0.4"}}}
    documents[".zgroup"] = documents["OME/.zgroup"] = {"zarr_format": 2}
    for k, level in enumerate(levels):
        documents[f"{k}/.zarray"] = {
            "zarr_format": 2, "shape": level.shape, "chunks": _chunk_shape(level), "dtype": "<i4", "order": "C",
            "compressor": CODEC.get_config(), "filters": None, "fill_value": 0, "dimension_separator": "/",
        }  # fmt: skip
    for name, document in documents.items():
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        files.write(store / name, json.dumps(document))
    files.write(store / "OME/METADATA.ome.xml", OME_XML.format(canvas.right, canvas.bottom, *mpp))


def write_block(store: Path, canvas: Box, block: Box, nuclei: pa.RecordBatch) -> None:
    """Paint the finer levels of a block. `nuclei` has ids, and includes all that touch the block."""
    shapes, ids = shapes_of(nuclei), column(nuclei, "id").astype(np.int32)
    for k, level in enumerate(level_boxes(canvas)[:PAINTED_LEVELS]):
        height, width = _chunk_shape(level)
        for cell in (block.scale(0.5**k, 0.5**k) & level).cells(width, height):
            if touching(nuclei, cell.scale(2**k, 2**k)).any():
                _write_chunk(store, k, cell, paint(shapes, ids, cell, 2**k))


def write_coarse_levels(store: Path, canvas: Box) -> None:
    """Thin out each remaining level from the one before it."""
    levels = level_boxes(canvas)
    for k in range(PAINTED_LEVELS, len(levels)):
        height, width = _chunk_shape(levels[k])
        for cell in levels[k].cells(width, height):
            labels, pieces = None, _read_chunks(store, k - 1, levels[k - 1], cell.scale(2, 2))
            for source, finer in pieces:
                labels = np.zeros(cell.shape, np.int32) if labels is None else labels
                part = source.scale(0.5, 0.5) & cell
                labels[part.within(cell)] = finer[::2, ::2][part.within(source.scale(0.5, 0.5))]
            if labels is not None and labels.any():
                _write_chunk(store, k, cell, labels)


def _read_chunks(store: Path, k: int, level: Box, box: Box) -> Iterable[tuple[Box, NDArray[np.int32]]]:
    """The stored chunks of a level that touch `box`."""
    height, width = _chunk_shape(level)
    for cell in (box & level).cells(width, height):
        path = store / f"{k}/{cell.top // CHUNK_PX}/{cell.left // CHUNK_PX}"
        if path.exists():
            yield cell, np.frombuffer(CODEC.decode(path.read_bytes()), "<i4").reshape(height, width)


def read_mask(store: Path, canvas: Box, box: Box) -> NDArray[np.int32]:
    """The level-0 labels of a box."""
    labels = np.zeros(box.shape, np.int32)
    for cell, chunk in _read_chunks(store, 0, canvas, box):
        labels[(cell & box).within(box)] = chunk[(cell & box).within(cell)]
    return labels


def write_renumbered(source: Path, store: Path, new_ids: NDArray[np.int32]) -> None:
    """A copy of a mask in which each id has become `new_ids[id]`."""
    shutil.copytree(source, store, ignore=lambda folder, _: _chunk_rows(source, Path(folder)), dirs_exist_ok=True)
    for path in source.glob("[0-9]*/[0-9]*/[0-9]*"):
        labels = new_ids.take(np.frombuffer(CODEC.decode(path.read_bytes()), "<i4"))
        if labels.any():
            copy = store / path.relative_to(source)
            copy.parent.mkdir(exist_ok=True)
            files.write(copy, CODEC.encode(labels))


def _chunk_rows(store: Path, folder: Path) -> list[str]:
    return [path.name for path in folder.glob("[0-9]*")] if folder != store else []
