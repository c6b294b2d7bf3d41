"""Draws the synthetic slide and its true nuclei: `python sample_data/make_slide.py`. No real tissue goes into it."""

import json
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
from numpy.random import Generator

from wsiseg.geometry import Box
from wsiseg.nuclei.stain import REFERENCE_E, REFERENCE_H, to_rgb
from wsiseg.slides.annotations import inside
from wsiseg.training.artefacts import Image, blur, noise

SIZE, MPP = 2048, 0.25
# (x, y, radius)
GLANDS = ((560, 520, 230), (1090, 430, 170), (470, 1120, 190), (1010, 980, 250), (1530, 720, 180), (760, 1560, 170))
LYMPHOID = (1430, 1430)


def oval(rng: Generator, x: float, y: float, long: float, short: float, angle: float) -> shapely.Polygon:
    turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    wobble = 1 + sum(rng.normal(0, 0.03) * np.cos(k * turns + rng.uniform(0, 7)) for k in (2, 3, 4))
    points = (long * np.cos(turns) + 1j * short * np.sin(turns)) * wobble * np.exp(1j * angle) + complex(x, y)
    return shapely.Polygon(np.c_[points.real, points.imag].round(1))


def place_nuclei(rng: Generator, stroma: Image) -> list[tuple[shapely.Polygon, float]]:
    """(outline, darkness) of epithelial cells around glands, packed lymphocytes, and fibroblasts along the fibres."""
    wanted = []
    for x, y, radius in GLANDS:
        for angle in rng.uniform(0, 2 * np.pi, 2 * radius):
            centre = complex(x, y) + (radius - rng.uniform(26, 56)) * np.exp(1j * angle)
            wanted.append((oval(rng, centre.real, centre.imag, rng.uniform(17, 23), rng.uniform(10, 14), angle), 1.05))
    for x, y in [*rng.normal(LYMPHOID, 125, (700, 2)), *rng.uniform(0, SIZE, (150, 2))]:
        if stroma[int(y), int(x)] > 0.99:
            wanted.append((oval(rng, x, y, rng.uniform(11, 13), rng.uniform(9.5, 11), rng.uniform(0, 3)), 1.7))
    for x, y in rng.uniform(0, SIZE, (450, 2)):
        if stroma[int(y), int(x)] > 0.99:
            wanted.append((oval(rng, x, y, rng.uniform(18, 27), rng.uniform(6, 9), rng.normal(0, 0.25)), 1.2))
    placed: list[tuple[shapely.Polygon, float]] = []
    for outline, darkness in wanted:
        if not shapely.dwithin([other for other, _ in placed], outline, 1).any():
            placed.append((outline, darkness * rng.uniform(0.85, 1.15)))
    return placed


def draw(rng: Generator) -> tuple[np.ndarray, list[shapely.Polygon]]:
    y, x = np.indices((SIZE, SIZE), np.float32)
    tissue = blur(np.hypot(x - 1000, y - 1020) + 45 * noise(rng, SIZE, 300) + 4 * noise(rng, SIZE, 30) < 900, 2)
    depth = np.max([radius - np.hypot(x - gx, y - gy) for gx, gy, radius in GLANDS], 0) + 3 * noise(rng, SIZE, 30)
    gland, lumen = blur(depth > 0, 2), blur(depth + 7 * noise(rng, SIZE, 26) > 115, 3)
    fibres = noise(rng, SIZE, 7, 9) + 0.8 * noise(rng, SIZE, 20, 6)
    fibres = cv2.remap(fibres, x, y + 16 * noise(rng, SIZE, 110), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    cytoplasm = 1 + 0.14 * noise(rng, SIZE, 5) + 0.14 * noise(rng, SIZE, 18)
    collagen = (0.62 + 0.22 * fibres + 0.1 * noise(rng, SIZE, 160)).clip(0.05) * (1 - gland)
    eosin = (collagen + 0.5 * gland * cytoplasm) * tissue * (1 - lumen)
    haematoxylin = eosin * (0.15 + 0.4 * gland)

    nuclei = place_nuclei(rng, blur(tissue, 12) * (1 - blur(gland, 8)))
    chromatin = 1 + 0.17 * noise(rng, SIZE, 4) + 0.1 * noise(rng, SIZE, 9)
    for outline, darkness in nuclei:
        box = Box(*outline.bounds).scale(1, 1).grow(2)
        within, rows = inside(outline, box), box.within()
        rim = np.exp(-cv2.distanceTransform(within.view(np.uint8), cv2.DIST_L2, 5) / 2.5)
        haematoxylin[rows][within] = (darkness * chromatin[rows] + 0.6 * rim)[within]
        eosin[rows][within] = 0.3
    density = haematoxylin[..., None] * np.float32(REFERENCE_H) + eosin[..., None] * np.float32(REFERENCE_E)
    return to_rgb(blur(density, 1) + rng.normal(0, 0.006, density.shape)), [outline for outline, _ in nuclei]


def write_slide(path: Path, rgb: np.ndarray, mpp: float) -> None:
    tifffile.imwrite(
        path, rgb, tile=(240, 240), compression="jpeg", metadata=None,
        compressionargs={"level": 70, "outcolorspace": "rgb"}, description=f"Aperio, synthetic|MPP = {mpp}",
    )  # fmt: skip


def main() -> None:
    rgb, outlines = draw(np.random.default_rng(0))
    folder = Path(__file__).parent
    write_slide(folder / "synthetic-he.svs", rgb, MPP)
    features = (
        json.dumps({"type": "Feature", "geometry": outline.__geo_interface__, "properties": {}}, separators=(",", ":"))
        for outline in outlines
    )
    text = '{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n"
    (folder / "truth/synthetic-he.geojson").write_text(text)


if __name__ == "__main__":
    main()
