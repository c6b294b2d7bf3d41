"""Counts nuclei on a real slide's keratin, ink and living skin: `python -m benchmarks.look_alikes MODEL...`.

The slide is a test: run this on finished weights, and tune nothing by it.
"""

import numpy as np
import openslide
import shapely
import typer
from scipy import ndimage

import wsiseg
from benchmarks.measure import run
from benchmarks.slides import SHARED

SLIDE = SHARED / "slides/CMU-1-Small-Region.svs"
BOXES = {"keratin": shapely.box(1360, 1150, 1560, 1600), "living skin": shapely.box(1000, 850, 1200, 1050)}
# Neither stain passes more green than red; the slide's marking ink does.
INK_GREEN_OVER_RED = 20
INKED_SHARE = 0.25


def main(models: list[str]) -> None:
    with openslide.OpenSlide(SLIDE) as slide:
        rgb = np.asarray(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))
    is_inked = rgb[..., 1] > rgb[..., 0].astype(int) + INK_GREEN_OVER_RED
    for model in models:
        found = wsiseg.open_result(run(SLIDE, "--model", model)[2])
        table = found.table()
        x, y = table["x_px"].to_numpy(), table["y_px"].to_numpy()
        inked_share = ndimage.mean(is_inked, found.mask()[:], table["id"].to_numpy())
        counts = {name: shapely.contains_xy(box, x, y).sum() for name, box in BOXES.items()}
        counts |= {"green ink": (inked_share > INKED_SHARE).sum(), "all": len(table)}
        print(f"{model}:", ", ".join(f"{name} {count}" for name, count in counts.items()))


if __name__ == "__main__":
    typer.run(main)
