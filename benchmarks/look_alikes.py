"""Counts nuclei on keratin, ink and carbon, and after lossy compression: `python -m benchmarks.look_alikes MODEL...`.

The slides are tests: run this on finished weights, and tune nothing by it.
"""

import runpy

import cv2
import numpy as np
import openslide
import shapely
import tifffile
import typer
from scipy import ndimage

import wsiseg
from benchmarks.labelled import validation
from benchmarks.measure import fresh
from benchmarks.slides import SHARED

SLIDE = SHARED / "slides/CMU-1-Small-Region.svs"
BOXES = {"keratin": shapely.box(1360, 1150, 1560, 1600), "living skin": shapely.box(1000, 850, 1200, 1050)}
# Neither stain passes more green than red; the slide's marking ink does.
INK_GREEN_OVER_RED = 20
INKED_SHARE = 0.25
CODECS = {"JPEG 50": (".jpg", cv2.IMWRITE_JPEG_QUALITY, 50), "WebP 75": (".webp", cv2.IMWRITE_WEBP_QUALITY, 75)}


def on_skin(rgb: np.ndarray, model: str) -> dict[str, int]:
    found = wsiseg.segment(rgb, 0.499, model=model)
    x, y, ids = (found.table[name].to_numpy() for name in ("x_px", "y_px", "id"))
    inked_share = ndimage.mean(rgb[..., 1] > rgb[..., 0].astype(int) + INK_GREEN_OVER_RED, found.labels, ids)
    counts = {name: shapely.contains_xy(box, x, y).sum() for name, box in BOXES.items()}
    return counts | {"green ink": (inked_share > INKED_SHARE).sum(), "all": len(ids)}


def on_carbon(model: str) -> str:
    """A clump counts as outlined if outlines cover a quarter of it."""
    odd_slides = runpy.run_path(str(SHARED / "odd_slides.py"))
    (folder := fresh("carbon")).mkdir(parents=True)
    odd_slides["carbon"](folder)
    rgb = tifffile.imread(folder / "carbon.tif")
    is_dark = rgb[..., 1] < 0.5 * odd_slides["RGB"][..., 1]
    clumps, count = ndimage.label(ndimage.binary_dilation(is_dark, iterations=8))
    covered = ndimage.mean(wsiseg.segment(rgb, 0.25, model=model).labels > 0, clumps * is_dark, range(1, count + 1))
    return f"{(covered > 0.25).sum()} of {count}"


def codec_changes(images: list[tuple[np.ndarray, float]], model: str) -> str:
    def count(codec: tuple[str, int, int] | None) -> int:
        total = 0
        for rgb, mpp in images:
            if codec:
                rgb = cv2.imdecode(cv2.imencode(codec[0], rgb[..., ::-1], codec[1:])[1], cv2.IMREAD_COLOR_RGB)
            total += len(wsiseg.segment(rgb, mpp, model=model).table)
        return total

    original = count(None)
    return ", ".join(f"{name} {count(codec) / original - 1:+.1%}" for name, codec in CODECS.items())


def main(models: list[str]) -> None:
    with openslide.OpenSlide(SLIDE) as slide:
        rgb = np.asarray(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))
    fields = [(each.rgb, each.mpp) for each in validation("tnbc")]
    for model in models:
        print(f"{model}:", ", ".join(f"{name} {count}" for name, count in on_skin(rgb, model).items()))
        print(f"  carbon clumps outlined: {on_carbon(model)}")
        print(f"  the skin slide: {codec_changes([(rgb, 0.499)], model)}; TNBC: {codec_changes(fields, model)}")


if __name__ == "__main__":
    typer.run(main)
