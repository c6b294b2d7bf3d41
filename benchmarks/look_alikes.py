"""Counts nuclei on a real slide's keratin, ink and living skin: `python -m benchmarks.look_alikes MODEL...`.

The slide is a test: run this on finished weights, and tune nothing by it.
"""

import numpy as np
import openslide
import shapely
import typer

import wsiseg
from benchmarks.slides import SHARED

BOXES = {"keratin": shapely.box(1360, 1150, 1560, 1600), "living skin": shapely.box(1000, 850, 1200, 1050)}
# Neither stain passes more green than red; the slide's marking ink does.
INK_GREEN_OVER_RED = 20


def main(models: list[str]) -> None:
    with openslide.OpenSlide(SHARED / "slides/CMU-1-Small-Region.svs") as slide:
        rgb = np.asarray(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))
        mpp = float(slide.properties["openslide.mpp-x"])
    for model in models:
        table = wsiseg.segment(rgb, mpp, model=model).table
        x, y = table["x_px"].to_numpy(), table["y_px"].to_numpy()
        red, green, _ = rgb[y.astype(int), x.astype(int)].astype(int).T
        counts = {name: shapely.contains_xy(box, x, y).sum() for name, box in BOXES.items()}
        counts |= {"green ink": (green > red + INK_GREEN_OVER_RED).sum(), "all": len(table)}
        print(f"{model}:", ", ".join(f"{name} {count}" for name, count in counts.items()))


if __name__ == "__main__":
    typer.run(main)
