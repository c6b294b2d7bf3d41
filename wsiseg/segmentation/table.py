"""Nuclei as an Arrow table: measurements, outline, and the runs of pixels from which both come."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from wsiseg.geometry import Box, Pair
from wsiseg.measurements import registry
from wsiseg.measurements.inputs import Shaped
from wsiseg.nuclei.shapes import Shapes

EDGES = ("left", "top", "right", "bottom")
# What a nucleus keeps when its shape is trimmed. `claim` is how deep its centre lies in its tile's core.
CARRIED = pa.schema([*((each.name, each.type) for each in registry.columns_of(registry.OF_PIXELS)), ("claim", "f4")])


def with_shapes(carried: pa.RecordBatch, shapes: Shapes, mpp: Pair) -> pa.RecordBatch:
    """One row for each shape that is not empty. `carried` has a row for each shape."""
    solid = np.diff(shapes.starts) > 0
    if not solid.all():
        carried = carried.filter(solid)
        shapes = Shapes(shapes.boxes[solid], np.r_[0, shapes.starts[1:][solid]].astype(np.int32), shapes.runs)
    shaped = Shaped(shapes, mpp)
    return pa.record_batch(
        registry.measure(registry.OF_SHAPE, shaped, len(carried))
        | {name: carried[name] for name in CARRIED.names}
        | dict(zip(EDGES, shapes.boxes.T, strict=True))
        | {
            "ring": packed(shaped.outlines.starts, shaped.outlines.vertices),
            "runs": packed(shapes.starts, shapes.runs),
        }
    )


def column(nuclei: pa.RecordBatch | pa.Table, name: str) -> NDArray[np.floating]:
    """Null becomes NaN."""
    values: NDArray[np.floating] = nuclei[name].to_numpy(zero_copy_only=False)
    return values


def boxes_of(nuclei: pa.RecordBatch) -> NDArray[np.int32]:
    return np.stack([nuclei[edge].to_numpy() for edge in EDGES], 1)


def touching(nuclei: pa.RecordBatch, box: Box) -> NDArray[np.bool_]:
    """Which nuclei's boxes share a pixel with `box`."""
    left, top, right, bottom = (column(nuclei, edge) for edge in EDGES)
    return (left < box.right) & (top < box.bottom) & (right > box.left) & (bottom > box.top)


def packed(starts: NDArray[np.integer], rows: NDArray[Any]) -> pa.Array:
    """Each `rows[starts[i]:starts[i + 1]]` as bytes, which Arrow filters many times faster than lists."""
    offsets = (starts * rows.itemsize * rows.shape[1]).astype(np.int32)
    return pa.Array.from_buffers(
        pa.binary(), len(starts) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(rows.ravel())]
    )


def unpacked(array: pa.Array, dtype: DTypeLike, width: int) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """(starts, rows): the inverse of `packed`."""
    if not len(array):
        return np.zeros(1, np.int32), np.zeros((0, width), dtype)
    _, offsets, content = array.buffers()
    edges = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
    rows = np.frombuffer(content[edges[0] : edges[-1]], dtype).reshape(-1, width)
    return (edges - edges[0]) // np.int32(rows.itemsize * width), rows


def shapes_of(nuclei: pa.RecordBatch) -> Shapes:
    starts, runs = unpacked(nuclei["runs"], np.uint16, 3)
    return Shapes(boxes_of(nuclei), starts, np.array(runs, np.uint16))


def rings_of(nuclei: pa.RecordBatch) -> tuple[NDArray[np.int32], NDArray[np.integer]]:
    """(starts, vertices): nucleus i's closed outline is `vertices[starts[i]:starts[i + 1]]`."""
    return unpacked(nuclei["ring"], np.int32, 2)


@cache
def no_nuclei() -> pa.RecordBatch:
    shapes = Shapes(np.zeros((0, 4), np.int32), np.zeros(1, np.int32), np.zeros((0, 3), np.uint16))
    return with_shapes(pa.RecordBatch.from_pylist([], CARRIED), shapes, (1.0, 1.0))


def numbered(nuclei: pa.RecordBatch, first: int) -> pa.RecordBatch:
    """With ids that count on from `first`. Ids run through the tiles in order, and through each tile's rows."""
    return nuclei.add_column(0, "id", pa.array(np.arange(first, first + len(nuclei), dtype=np.int32)))
