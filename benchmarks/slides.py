"""Builds Aperio slides of any area from the labelled 40x fields of `monuseg-train`."""

import math
import os
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import tifffile

from wsiseg.inputs.labelled import find_labelled

SHARED = Path(os.environ.get("WSISEG_SHARED", "../shared"))
WORK = Path(os.environ.get("WSISEG_BENCHMARKS", "scratch/benchmarks"))
TILE_PX = 240
FIELD_UM = 240
GLASS = -1


@cache
def fields(side: int) -> list[np.ndarray]:
    """Each field at `side` pixels, and glass last."""
    items = [item for item in find_labelled(SHARED / "nuclei/monuseg-train", None, None) if item.mpp < 0.3]
    images = [cv2.imread(str(item.image), cv2.IMREAD_COLOR_RGB)[:960, :960] for item in items]
    images.append(np.full_like(images[0], 243))
    return [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in images]


def _tiles(grid: np.ndarray, side: int, codec: str) -> Iterator[bytes]:
    """The encoded tiles of a level at which a field has `side` pixels."""
    across = max(TILE_PX // side, 1)
    padded = np.pad(grid, (0, across), constant_values=GLASS)

    @lru_cache(1024)
    def encode(members: tuple[int, ...], top: int, left: int) -> bytes:
        rows = np.reshape(members, (across, across))
        rgb = np.vstack([np.hstack([fields(side)[member] for member in row]) for row in rows])
        rgb = np.ascontiguousarray(rgb[top : top + TILE_PX, left : left + TILE_PX])
        if codec == "jpeg":
            return imagecodecs.jpeg8_encode(rgb, 70, colorspace="rgb", outcolorspace="rgb")
        return imagecodecs.jpeg2k_encode(rgb, 36, codecformat="j2k", reversible=False)

    for y in range(0, grid.shape[0] * side, TILE_PX):
        for x in range(0, grid.shape[1] * side, TILE_PX):
            members = padded[y // side :, x // side :][:across, :across]
            yield encode(tuple(members.ravel().tolist()), y % side, x % side)


def build(mm2: float, mpp: float = 0.25, codec: str = "jpeg", tissue_share: float = 1) -> tuple[Path, float]:
    """(a slide with at least `mm2` of tissue, its exact tissue area). Below a share of 1, it lies in islands."""
    side = math.ceil(math.sqrt(mm2 / tissue_share) * 1000 / FIELD_UM)
    rng = np.random.default_rng(0)
    grid = rng.integers(len(fields(TILE_PX)) - 1, size=(side, side))
    if tissue_share < 1:
        height = cv2.GaussianBlur(rng.random(grid.shape), (0, 0), 3)
        grid[height < np.quantile(height, 1 - tissue_share)] = GLASS
    path = WORK / f"slides/{mm2:g}mm2-{mpp:g}um-{codec}-{tissue_share:g}.svs"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tifffile.TiffWriter(draft := path.with_suffix(".draft"), bigtiff=True) as tiff:
            for downsample in (1, 4, 16):
                field_px = round(FIELD_UM / mpp / downsample)
                tiff.write(
                    _tiles(grid, field_px, codec), shape=(side * field_px,) * 2 + (3,), dtype=np.uint8,
                    tile=(TILE_PX, TILE_PX), photometric="rgb", metadata=None, description=f"Aperio|MPP = {mpp}",
                    compression="jpeg" if codec == "jpeg" else 33005, compressionargs={"outcolorspace": "rgb"},
                )  # fmt: skip
        draft.rename(path)
    return path, float((grid != GLASS).sum() * (FIELD_UM / 1000) ** 2)
