"""Synthetic things that look like nuclei and are not: keratin, ink, blood, pigment, dust and folds.

The labelled sets hold almost none, so a network trained on them alone takes every dark blob for a nucleus.
Colours are optical density.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from wsiseg.nuclei.stain import REFERENCE_E, REFERENCE_H

Image = NDArray[np.float32]

DRAWN_MPP = 0.5
# Green, teal, blue, black, yellow and orange marking inks.
INKS = np.array([(1, 0.3, 0.6), (1, 0.45, 0.45), (1, 0.55, 0.08), (1, 1, 0.95), (0.1, 0.25, 1), (0.05, 0.6, 1)])


def blur(image: NDArray[Any], sigma: float) -> Image:
    return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma), np.float32)


def resized(image: NDArray[Any], size: int) -> Image:
    method = cv2.INTER_AREA if size < len(image) else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image.astype(np.float32), (size, size), interpolation=method), np.float32)


def noise(rng: Generator, size: int, scale: float, stretch: float = 1.0) -> Image:
    """Smooth noise of about unit variance, with features `scale` pixels wide and `stretch` times as long."""
    cells = (int(size / scale) + 3, int(size / scale / stretch) + 3)
    coarse = rng.standard_normal(cells, np.float32)
    return np.asarray(cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC), np.float32)


def warp(rng: Generator, image: Image, amount: float) -> Image:
    """Turn by a random angle and ripple."""
    size = len(image)
    y, x = np.indices((size, size), np.float32) - size / 2
    angle = rng.uniform(0, np.pi)
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    to_x = cos * x - sin * y + size / 2 + amount * noise(rng, size, 24)
    to_y = sin * x + cos * y + size / 2 + amount * noise(rng, size, 24)
    return np.asarray(cv2.remap(image, to_x, to_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT), np.float32)


def _weave(rng: Generator, size: int) -> Image:
    """Strands that branch and thicken into knots, as in basket-weave keratin."""
    scale, stretch = rng.uniform(6, 22), rng.uniform(1, 6)
    strands = np.zeros((size, size), np.float32)
    for _ in range(rng.integers(1, 4)):
        width = rng.uniform(0.08, 0.35) * np.exp(0.5 * noise(rng, size, 14))
        strands += np.exp(-((noise(rng, size, scale, stretch) / width) ** 2)) * rng.uniform(0.4, 1)
    return warp(rng, strands, rng.uniform(1, 5))


def _ribbons(rng: Generator, size: int) -> Image:
    """Loose curling fibres, often with darker rims."""
    total = np.zeros((size, size), np.float32)
    heading = rng.uniform(0, np.pi)
    for _ in range(rng.integers(2, 12)):
        turns = heading + rng.normal(0, 0.5) + np.cumsum(rng.normal(0, rng.uniform(0.1, 0.6), rng.integers(7, 30)))
        path = rng.uniform(0, size, 2) + np.cumsum(5 * np.c_[np.cos(turns), np.sin(turns)], 0)
        ribbon = np.zeros((size, size), np.uint8)
        cv2.polylines(ribbon, [path.astype(np.int32)], False, 1, int(rng.choice([1, 2, 2, 3, 4, 6, 9])))
        total += _rimmed(rng, ribbon)
    return warp(rng, total, rng.uniform(1, 3))


def _flakes(rng: Generator, size: int) -> Image:
    """Ragged translucent sheets that overlap, as shed squames do."""
    total = np.zeros((size, size), np.float32)
    for _ in range(rng.integers(2, 5)):
        field = noise(rng, size, rng.uniform(8, 30), rng.uniform(2, 6)) + 0.25 * noise(rng, size, 4)
        total += 0.7 * _rimmed(rng, (field > rng.uniform(0.1, 1)).astype(np.uint8))
    return warp(rng, total, rng.uniform(1, 5))


def _rimmed(rng: Generator, shape: NDArray[np.uint8]) -> Image:
    rim = shape - cv2.erode(shape, np.ones((3, 3), np.uint8))
    return np.asarray(shape * rng.uniform(0.25, 0.9) + rim * rng.uniform(0, 0.7), np.float32)


def patch(rng: Generator, size: int) -> Image:
    """An irregular area that covers anything from a corner of the crop to all of it."""
    return blur(noise(rng, size, 90) + 0.12 * noise(rng, size, 12) > rng.uniform(-1.8, 0.5), 1)


def keratin(rng: Generator, density: Image) -> tuple[Image, Image]:
    size = len(density)
    draw = (_weave, _ribbons, _flakes)[rng.integers(3)]
    amount = draw(rng, size) + (0.6 * _weave(rng, size) if rng.random() < 0.3 else 0)
    amount *= np.exp(rng.uniform(0.1, 0.4) * noise(rng, size, rng.uniform(6, 20)) + 0.15 * noise(rng, size, 2))
    amount = blur(amount + rng.uniform(0, 0.3) * (blur(amount, 4) > 0.3), rng.uniform(0.5, 1.3))
    blueness = (rng.uniform(0.1, 1) + 0.15 * noise(rng, size, 16) + 0.15 * (amount - 1)).clip(0, 1)[..., None]
    colour = blueness * np.array(REFERENCE_H, np.float32) + (1 - blueness) * np.array(REFERENCE_E, np.float32)
    layer = 2.6 * np.tanh(amount * rng.uniform(0.2, 0.8))[..., None] * colour
    cover = patch(rng, size)
    return density + cover[..., None] * (layer - density), cover


def ink(rng: Generator, density: Image) -> tuple[Image, Image]:
    size = len(density)
    grains = noise(rng, size, rng.uniform(4, 16), rng.uniform(1, 2)) + rng.uniform(0.1, 0.7) * noise(rng, size, 2.5)
    amount = blur((2 * (grains - rng.uniform(-0.5, 1.2))).clip(0, rng.uniform(0.8, 2)), rng.uniform(0.5, 1.2))
    amount = warp(rng, amount, 2) * patch(rng, size)
    colour = (INKS[rng.choice([0, 0, 0, 1, 1, 2, 3, 3, 4, 5])] * rng.uniform(0.85, 1.15, 3)).astype(np.float32)
    amount *= rng.uniform(0.6, 2)
    return density + amount[..., None] * colour, (amount > 0.7).astype(np.float32)


def blood(rng: Generator, density: Image) -> tuple[Image, Image]:
    size = len(density)
    cells, area = np.zeros((size, size), np.float32), patch(rng, size)
    for x, y in rng.integers(0, size, (rng.integers(5, size * size // 120), 2)).tolist():
        if area[y, x] > 0.5:
            axes, angle = (int(rng.integers(5, 8)), int(rng.integers(3, 7))), rng.uniform(0, 180)
            cv2.ellipse(cells, (x, y), axes, angle, 0, 360, rng.uniform(0.7, 1.1), -1)
            cv2.ellipse(cells, (x, y), axes, angle, 0, 360, rng.uniform(0.6, 1.2), 1)
            cv2.circle(cells, (x, y), 2, rng.uniform(0.4, 1), -1)
    colour = np.array([rng.uniform(0.08, 0.3), 1, rng.uniform(0.55, 0.85)], np.float32) * rng.uniform(0.9, 2.2)
    cover = blur(cells > 0, 0.7)
    return density * (1 - cover[..., None]) + blur(cells, 0.7)[..., None] * colour, cover


def pigment(rng: Generator, density: Image) -> tuple[Image, Image]:
    """Heaps of opaque grains: black as carbon and formalin pigment are, or brown as iron and melanin."""
    size = len(density)
    heaps = (2 * (noise(rng, size, rng.uniform(8, 22), rng.uniform(1, 2)) - rng.uniform(0.9, 1.7))).clip(0, 1)
    grains = noise(rng, size, rng.uniform(1.2, 3.5)) + rng.uniform(1.5, 4) * heaps - rng.uniform(1.6, 2.4)
    opaque = blur((grains > 0) & (blur(heaps, 2) > 0.05), rng.uniform(0.4, 1))
    brownness = rng.uniform(-0.6, 0.5)
    colour = (1 + max(brownness, 0) * np.array([-1.1, 0, 0.9])) * rng.uniform(0.94, 1.06, 3)
    amount = opaque * rng.uniform(1, 3.5)
    return density + amount[..., None] * colour, (blur(amount, 1.5) > 0.8).astype(np.float32)


def dust(rng: Generator, density: Image) -> tuple[Image, Image]:
    size = len(density)
    specks = noise(rng, size, rng.uniform(8, 20)) + 0.3 * noise(rng, size, 3) > rng.uniform(1.4, 2)
    amount = blur(specks, rng.uniform(0.6, 3)) * rng.uniform(0.5, 2.5)
    grey = rng.uniform(0.92, 1.08, 3).astype(np.float32)
    if rng.random() < 0.5:  # On glass.
        return amount[..., None] * grey, np.ones_like(amount)
    return density + amount[..., None] * grey, (amount > 1).astype(np.float32)


def fold(rng: Generator, density: Image) -> tuple[Image, Image]:
    """A band where the section lies several layers deep and out of focus."""
    size = len(density)
    band = np.zeros((size, size), np.float32)
    start = rng.integers(size)
    band[start : start + rng.integers(6, 36)] = 1
    cover = blur(warp(rng, band, 3), 1.2)
    layers = blur(density + density[::-1] + density[:, ::-1], 3) * np.exp(0.2 * _weave(rng, size))[..., None]
    return density + cover[..., None] * (layers - density), cover


ARTEFACTS: tuple[Callable[[Generator, Image], tuple[Image, Image]], ...] = (
    *(keratin,) * 6, ink, ink, ink, blood, pigment, pigment, dust, fold,
)  # fmt: skip


def add_artefact(rng: Generator, density: Image, mpp: float) -> tuple[Image, Image]:
    """(density, cover): a square crop with one artefact on it, and how far it hides each pixel, from 0 to 1."""
    draw, size = ARTEFACTS[rng.integers(len(ARTEFACTS))], len(density)
    drawn_size = round(size * mpp / DRAWN_MPP)
    before = resized(density, drawn_size)
    after, cover = draw(rng, before)
    cover = resized(cover, size)
    # What the artefact leaves uncovered keeps the detail that the coarser drawing lacks.
    detail = (density - resized(before, size)) * (1 - cover[..., None])
    return resized(after, size) + detail, cover
