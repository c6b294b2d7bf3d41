"""What every way of running a network has in common."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Maps(NamedTuple):
    """`pixels` (3, H, W) are the foreground logit and the offsets in y and x.

    `features` (FEATURES, H / 4, W / 4) count steps of `FEATURE_STEP`, and come only from a typed network.
    """

    pixels: NDArray[np.float32]
    features: NDArray[np.uint8] | None = None


# From (H, W, 3) pixels, a (3, 3) matrix on optical density and whether they are IHC, to maps that are valid until
# the next call.
Engine = Callable[[NDArray[np.uint8], NDArray[np.float32], bool], Maps]
