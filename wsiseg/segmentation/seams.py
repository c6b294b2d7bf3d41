"""The one rule that settles nuclei of different tiles that share pixels.

The stronger claim wins: the centre that lies deeper in its own tile's core, then the earlier tile. The loser is
a duplicate if it shares a third of its pixels, or of a winner's, and is dropped. Otherwise it gives those pixels up
and is measured again. The rule reads only unsettled tiles, so tiles can be settled in any order.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from wsiseg.geometry import Box
from wsiseg.nuclei.shapes import Shapes, paint, solid_runs
from wsiseg.segmentation.plan import Plan
from wsiseg.segmentation.table import boxes_of, column, no_nuclei, numbered, shapes_of, touching, with_shapes

DUPLICATE_SHARE = 1 / 3


def settle(plan: Plan, tile: int, read: Callable[[int], pa.RecordBatch]) -> tuple[NDArray[np.bool_], pa.RecordBatch]:
    """(which of the tile's nuclei stay as they are, the trimmed ones to add). `read` gives any tile's nuclei."""
    own = read(tile)
    kept, trimmed = np.ones(len(own), bool), [no_nuclei()]
    others = [other for other in plan.tiles_reaching(plan.reach(tile)) if other != tile]
    if not others or not len(own):
        return kept, trimmed[0]
    boxes = boxes_of(own)
    around = Box(*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist())
    near = [nuclei.filter(touching(nuclei, around)) for nuclei in map(read, others)]
    rivals, is_earlier = pa.concat_batches(near), np.repeat(np.less(others, tile), [len(each) for each in near])
    exposed = np.flatnonzero(np.any([touching(own, plan.reach(other)) for other in others], axis=0))

    rival_shapes, own_shapes = shapes_of(rivals), shapes_of(own)
    mine, theirs = shapely.STRtree(shapely.box(*rival_shapes.boxes.T)).query(shapely.box(*boxes[exposed].T))
    mine = exposed[mine]
    lead = column(rivals, "claim")[theirs] - column(own, "claim")[mine]
    loses = (lead > 0) | (lead == 0) & is_earlier[theirs]
    mine, theirs = mine[loses], theirs[loses]
    rival_pixels = column(rivals, "area_um2") / (plan.mpp[0] * plan.mpp[1])

    for index in np.unique(mine).tolist():
        box = Box(*boxes[index].tolist()).grow(1)
        bitmap = _bitmap(own_shapes, index, box)
        winners = theirs[mine == index]
        shared = np.array([_bitmap(rival_shapes, winner, box) & bitmap for winner in winners.tolist()])
        lost = shared.any(0)
        if not lost.any():
            continue
        kept[index] = False
        if max(lost.sum() / bitmap.sum(), (shared.sum((1, 2)) / rival_pixels[winners]).max()) >= DUPLICATE_SHARE:
            continue
        edges, runs = solid_runs((bitmap & ~lost).view(np.uint8))
        rest = Shapes(
            np.array([edges], np.int32) + np.array([box[:2] * 2], np.int32), np.array([0, len(runs)], np.int32), runs
        )
        if not (_bitmap(rest, 0, box) & lost).any():  # Filling a hole would take lost pixels back.
            trimmed.append(with_shapes(own.slice(index, 1), rest, plan.mpp))
    return kept, pa.concat_batches(trimmed)


def _bitmap(shapes: Shapes, index: int, box: Box) -> NDArray[np.bool_]:
    one = Shapes(shapes.boxes[index : index + 1], shapes.starts[index : index + 2], shapes.runs)
    return paint(one, np.ones(1, np.int32), box) > 0


def final_nuclei(
    own: pa.RecordBatch, kept: NDArray[np.bool_], trimmed: pa.RecordBatch, first_id: int
) -> pa.RecordBatch:
    """What settling leaves of a tile, with ids."""
    if not kept.all():
        own = pa.concat_batches([own.filter(kept), trimmed]) if len(trimmed) else own.filter(kept)
    return numbered(own, first_id)
