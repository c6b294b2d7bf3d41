"""Outlines as bytes, which page/outlines.js reads. As JSON, a screenful would take longer than the rest together."""

import numpy as np

from wsiseg.results.layers import Outlines

STEPS_PER_PX = 4


def pack(outlines: Outlines) -> bytes:
    """As int32: the count, ids, kinds, centres and starts. Then as int16, each vertex's steps from its centre."""
    centres = np.floor(outlines.centres)
    steps = (outlines.vertices - np.repeat(centres, np.diff(outlines.starts), axis=0)) * STEPS_PER_PX
    whole = np.r_[len(centres), outlines.ids, outlines.kinds, centres.ravel(), outlines.starts]
    return b"".join([whole.astype("<i4").tobytes(), np.rint(steps).astype("<i2").tobytes()])
