"""What is kept of a slide's survey: the map of what was analysed, and an overview of a slide that has no pyramid."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from wsiseg import files
from wsiseg.geometry import Pair
from wsiseg.results.summary import COVER, OVERVIEW
from wsiseg.segmentation.plan import Survey
from wsiseg.slides.slide import Level, Slide

# An overview is kept if the slide's coarsest level has over this many times its pixels.
OVERVIEW_GAIN = 8


class Cover(NamedTuple):
    """`Survey.cover`, and its level-0 pixels per pixel."""

    kinds: NDArray[np.uint8]
    scale: Pair


def write_maps(folder: Path, slide: Slide, survey: Survey) -> None:
    scale, notes = survey.plan.thumbnail_scale, PngInfo()
    notes.add_text("scale", json.dumps(scale))
    with files.atomic(folder / COVER) as draft:
        Image.fromarray(survey.cover).save(draft, "PNG", pnginfo=notes, compress_level=1)
    if min(level.width * level.height for level in slide.levels) > OVERVIEW_GAIN * survey.cover.size:
        files.write(folder / OVERVIEW, simplejpeg.encode_jpeg(np.ascontiguousarray(survey.thumbnail), 90))


def read_cover(folder: Path) -> Cover | None:
    """None for results of format 1."""
    if not (folder / COVER).exists():
        return None
    with Image.open(folder / COVER, formats=["PNG"]) as image:
        scale_x, scale_y = json.loads(image.info["scale"])
        return Cover(np.asarray(image), (scale_x, scale_y))


def read_overview(folder: Path) -> Level | None:
    """The overview as a further level of its slide, if one was kept."""
    if not (folder / OVERVIEW).exists() or (cover := read_cover(folder)) is None:
        return None
    rgb = simplejpeg.decode_jpeg((folder / OVERVIEW).read_bytes())
    return Level(rgb.shape[1], rgb.shape[0], cover.scale, lambda box: rgb[box.within()])
