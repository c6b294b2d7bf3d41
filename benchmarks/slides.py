"""Builds Aperio slides of any area and several shapes from the labelled 40x fields of `monuseg-train`."""

import math
import os
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import cv2
import imagecodecs
import numpy as np
import shapely
import tifffile
from shapely import affinity

from wsiseg.inputs.labelled import find_labelled

SHARED = Path(os.environ.get("WSISEG_SHARED", "../shared"))
WORK = Path(os.environ.get("WSISEG_BENCHMARKS", "scratch/benchmarks"))
TILE_PX = 240
FIELD_UM = 240
GLASS = -1
# Four slanting needle cores; a tissue microarray; or an oval of which most is fat.
Shape = Literal["square", "needles", "tma", "fat"]
NEEDLE_UM, NEEDLE_DEGREES = 600, (25, 35, 45, 55)
TMA_CORE_UM = 1000
FAT_SHARE = 0.7


@cache
def fields(side: int) -> list[np.ndarray]:
    """Each field at `side` pixels, and glass last."""
    items = [item for item in find_labelled(SHARED / "nuclei/monuseg-train", None, None) if item.mpp < 0.3]
    images = [cv2.imread(str(item.image), cv2.IMREAD_COLOR_RGB)[:960, :960] for item in items]
    images.append(np.full_like(images[0], 243))
    return [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in images]


@cache
def _sources(side: int) -> list[np.ndarray]:
    """The fields, the same with fat cells of 70 µm in them, and glass last."""
    *solid, glass = fields(side)
    fat = np.zeros((960, 960), np.uint8)
    for row, column in np.ndindex(5, 4):
        cv2.ellipse(fat, (320 * column + 160 * (row % 2), 240 * row), (150, 125), 0, 0, 360, 255, -1)
    share = cv2.resize(fat, (side, side), interpolation=cv2.INTER_AREA)[..., None] / 255
    return [*solid, *(np.rint(each + share * (243.0 - each)).astype(np.uint8) for each in solid), glass]


def _tiles(grid: np.ndarray, side: int, codec: str, outline: shapely.Geometry | None) -> Iterator[bytes]:
    """The encoded tiles of a level at which a field has `side` pixels. Beyond an `outline`, in µm, lies glass."""
    across, mpp = max(TILE_PX // side, 1), FIELD_UM / side
    padded = np.pad(grid, (0, across), constant_values=GLASS)

    @lru_cache(1024)
    def encode(members: tuple[int, ...], top: int, left: int, cut_at: tuple[int, int] | None = None) -> bytes:
        rows = np.reshape(members, (across, across))
        rgb = np.vstack([np.hstack([_sources(side)[member] for member in row]) for row in rows])
        rgb = rgb[top : top + TILE_PX, left : left + TILE_PX].copy()
        if cut_at:
            x, y = ((start + np.arange(TILE_PX) + 0.5) * mpp for start in cut_at)
            rgb[~shapely.contains_xy(outline, x, y[:, None])] = 243
        if codec == "jpeg":
            return imagecodecs.jpeg8_encode(rgb, 70, colorspace="rgb", outcolorspace="rgb")
        return imagecodecs.jpeg2k_encode(rgb, 36, codecformat="j2k", reversible=False)

    for y in range(0, grid.shape[0] * side, TILE_PX):
        for x in range(0, grid.shape[1] * side, TILE_PX):
            members = tuple(padded[y // side :, x // side :][:across, :across].ravel().tolist())
            square = shapely.box(x * mpp, y * mpp, (x + TILE_PX) * mpp, (y + TILE_PX) * mpp)
            if outline is None or outline.contains(square):
                yield encode(members, y % side, x % side)
            elif outline.intersects(square):
                yield encode(members, y % side, x % side, (x, y))
            else:
                yield encode((GLASS,) * len(members), 0, 0)


def _outline(shape: Shape, mm2: float) -> shapely.Geometry:
    """Tissue of `mm2`, in µm, half a millimetre from the slide's corner."""
    if shape == "needles":
        length = mm2 * 1e6 / len(NEEDLE_DEGREES) / NEEDLE_UM
        parts = [
            affinity.translate(affinity.rotate(shapely.box(0, 0, length, NEEDLE_UM), degrees), 0, index * length / 2.5)
            for index, degrees in enumerate(NEEDLE_DEGREES)
        ]
    elif shape == "tma":
        count = math.ceil(mm2 / (math.pi * (TMA_CORE_UM / 2000) ** 2))
        places = (divmod(index, math.ceil(math.sqrt(count))) for index in range(count))
        parts = [shapely.Point(1.6 * TMA_CORE_UM * np.array(place)).buffer(TMA_CORE_UM / 2) for place in places]
    else:
        parts = [affinity.scale(shapely.Point(0, 0).buffer(1000 * math.sqrt(mm2 / math.pi)), 1.25, 0.8)]
    whole = shapely.union_all(parts)
    outline = affinity.translate(whole, 500 - whole.bounds[0], 500 - whole.bounds[1])
    shapely.prepare(outline)
    return outline


def build(
    mm2: float, mpp: float = 0.25, codec: str = "jpeg", tissue_share: float = 1, shape: Shape = "square"
) -> tuple[Path, float]:
    """(a slide with about `mm2` of tissue, its exact tissue area). Below a share of 1, a square breaks into islands."""
    outline = None if shape == "square" else _outline(shape, mm2)
    size_um = [math.sqrt(mm2 / tissue_share) * 1000] * 2 if outline is None else np.add(outline.bounds[:1:-1], 500)
    rng, kinds = np.random.default_rng(0), len(fields(TILE_PX)) - 1
    grid = rng.integers(kinds, size=[math.ceil(side / FIELD_UM) for side in size_um])
    height = cv2.GaussianBlur(rng.random(grid.shape), (0, 0), 3)
    if shape == "fat":
        grid[height < np.quantile(height, FAT_SHARE)] += kinds
    elif outline is None:
        grid[height < np.quantile(height, 1 - tissue_share)] = GLASS
    path = WORK / f"slides/{mm2:g}mm2-{mpp:g}um-{codec}-{f'{tissue_share:g}' if outline is None else shape}.svs"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tifffile.TiffWriter(draft := path.with_suffix(".draft"), bigtiff=True) as tiff:
            for downsample in (1, 4, 16):
                field_px = round(FIELD_UM / mpp / downsample)
                tiff.write(
                    _tiles(grid, field_px, codec, outline), shape=(*np.multiply(grid.shape, field_px), 3), dtype="u1",
                    tile=(TILE_PX, TILE_PX), photometric="rgb", metadata=None, description=f"Aperio|MPP = {mpp}",
                    compression="jpeg" if codec == "jpeg" else 33005, compressionargs={"outcolorspace": "rgb"},
                )  # fmt: skip
        draft.rename(path)
    return path, float((grid != GLASS).sum() * FIELD_UM**2 if outline is None else outline.area) / 1e6
