"""Draws the synthetic Ki-67 slide and its true nuclei: `python -m sample_data.make_ihc_slide`."""

from pathlib import Path

import numpy as np
import shapely
from numpy.random import Generator

from sample_data.make_slide import oval, write_slide
from wsiseg.geometry import Box
from wsiseg.nuclei.stain import DAB, to_rgb
from wsiseg.slides.annotations import inside
from wsiseg.training.artefacts import Image, blur, noise

SIZE, MPP = 1440, 0.5
COUNTERSTAIN = (0.69, 0.65, 0.31)
# (x, y, radius)
NESTS = ((500, 510, 325), (1020, 590, 225), (710, 1060, 255))
HOTTEST = (450, 480)
# (how many to try, half length, half width, counterstain)
CELLS = {"epithelial": (20000, 9, 7, 0.8), "immune": (600, 5.6, 5.2, 1.3), "stromal": (1000, 11, 3.6, 0.9)}


def place_nuclei(rng: Generator, nest: Image, stroma: Image) -> list[tuple[shapely.Polygon, str]]:
    outlines, types = np.zeros(0, object), []
    for name, (tries, long, short, _) in CELLS.items():
        for x, y in rng.uniform(20, SIZE - 20, (tries, 2)):
            angle = rng.normal(0, 0.25) if name == "stromal" else rng.uniform(0, np.pi)
            outline = oval(rng, x, y, *np.multiply((long, short), rng.uniform(0.85, 1.15, 2)), angle)
            is_home = (nest if name == "epithelial" else stroma)[int(y), int(x)] > 0.95
            if is_home and not shapely.dwithin(outlines, outline, 1).any():
                outlines, types = np.append(outlines, outline), [*types, name]
    return list(zip(outlines, types, strict=True))


def draw(rng: Generator) -> tuple[np.ndarray, list[tuple[shapely.Polygon, str]]]:
    """Nests of carcinoma in stroma. The share of brown nuclei rises towards one place."""
    y, x = np.indices((SIZE, SIZE), np.float32)
    tissue = blur(np.hypot(x - 720, y - 720) + 20 * noise(rng, SIZE, 150) < 665, 1)
    depth = np.max([radius - np.hypot(x - nx, y - ny) for nx, ny, radius in NESTS], 0) + 9 * noise(rng, SIZE, 60)
    nest = blur(depth > 0, 1.5)
    fibres = 0.11 + 0.04 * noise(rng, SIZE, 4, 8)
    counterstain = (tissue * (1 - nest) * fibres + nest * (0.2 + 0.035 * noise(rng, SIZE, 4))).clip(0)
    dab = 0.05 * tissue

    nuclei = place_nuclei(rng, blur(nest, 3), blur(tissue - nest, 5))
    chromatin = 1 + 0.16 * noise(rng, SIZE, 3)
    for outline, name in nuclei:
        box = Box(*outline.bounds).scale(1, 1).grow(2)
        within, rows = inside(outline, box), box.within()
        heat = np.exp(-((outline.distance(shapely.Point(HOTTEST)) / 250) ** 2))
        is_positive = rng.random() < (0.12 + 0.55 * heat if name == "epithelial" else 0.03)
        counterstain[rows][within] = (CELLS[name][3] * rng.uniform(0.8, 1.2) * chromatin[rows])[within]
        if is_positive:
            counterstain[rows][within] *= 0.5
            dab[rows][within] = (np.exp(rng.uniform(np.log(0.6), np.log(3.5))) * chromatin[rows])[within]
    density = counterstain[..., None] * np.float32(COUNTERSTAIN) + dab[..., None] * np.float32(DAB)
    return to_rgb(blur(density, 0.7) + rng.normal(0, 0.006, density.shape)), nuclei


def main() -> None:
    rgb, nuclei = draw(np.random.default_rng(0))
    folder = Path(__file__).parent
    write_slide(folder / "synthetic-ihc.svs", rgb, MPP)
    lines = (f"{outline.centroid.x:.1f},{outline.centroid.y:.1f},{name}\n" for outline, name in nuclei)
    (folder / "truth/synthetic-ihc.csv").write_text("x,y,class\n" + "".join(lines))


if __name__ == "__main__":
    main()
