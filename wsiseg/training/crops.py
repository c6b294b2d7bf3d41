"""Random augmented crops of labelled images, with the maps that a network should give for them."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from wsiseg.nuclei import stain
from wsiseg.nuclei.instances import OFFSET_UNIT
from wsiseg.training import restaining
from wsiseg.training.artefacts import Image, add_artefact
from wsiseg.training.datasets import Example
from wsiseg.training.recipe import Recipe

# These crops skip Macenko, so that one set of weights also serves IHC and `--stain off`.
UNNORMALISED_SHARE = 0.25


class Prepared:
    """An example with its stain matrix and the centre, radius and depth map of each nucleus."""

    def __init__(self, example: Example, mpp: float) -> None:
        self.example = example
        self.zoom = mpp / example.mpp
        small = cv2.resize(example.rgb, None, fx=1 / self.zoom, fy=1 / self.zoom, interpolation=cv2.INTER_AREA)
        self.matrix = stain.fit_macenko(np.asarray(small, np.uint8)).matrix
        boxes = ndimage.find_objects(example.labels.clip(0))
        self.centres = np.zeros((len(boxes) + 1, 2), np.float32)
        self.radii = np.ones(len(boxes) + 1, np.float32)
        self.depth = np.zeros(example.labels.shape, np.uint8)
        for label, box in enumerate(boxes, 1):
            if box is not None:
                inside = example.labels[box] == label
                y, x = np.nonzero(inside)
                self.centres[label] = x.mean() + box[1].start, y.mean() + box[0].start
                self.radii[label] = np.sqrt(len(x) / np.pi) / self.zoom
                depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
                self.depth[box][inside] = 255 * depth[inside] / depth.max()


class Crops:
    """Batches that depend on nothing but the recipe's seed and the step, so that training resumes exactly."""

    def __init__(self, examples: Sequence[Example], recipe: Recipe) -> None:
        self.recipe = recipe
        self.images = [Prepared(example, recipe.mpp) for example in examples]
        # The root keeps large or crowded images from drowning the others.
        odds = np.array([np.sqrt(len(image.radii) + 10) for image in self.images])
        sources = np.array([example.source for example in examples])
        for source in recipe.sources:
            members = sources == source.folder
            odds[members] *= source.share / max(odds[members].sum(), 1)
        self.odds = odds / odds.sum()

    def batch(self, step: int) -> tuple[Image, Image]:
        """(N, H, W, 3) optical density and (N, 6, H, W) targets, as `losses.objective` takes them."""
        rng = np.random.default_rng([self.recipe.seed, step])
        chosen = rng.choice(len(self.images), self.recipe.batch, p=self.odds)
        inputs, targets = zip(*(self._crop(rng, self.images[index]) for index in chosen), strict=True)
        return np.stack(inputs), np.stack(targets)

    def _crop(self, rng: Generator, image: Prepared) -> tuple[Image, Image]:
        recipe, size = self.recipe, self.recipe.crop
        to_image = _placement(rng, image, size, recipe.jitter)

        def warp(array: NDArray[Any], method: int, outside: float) -> NDArray[Any]:
            flags = method | cv2.WARP_INVERSE_MAP
            return np.asarray(cv2.warpAffine(array, to_image, (2 * size,) * 2, flags=flags, borderValue=(outside,) * 3))

        def halve(array: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(cv2.resize(array, (size, size), interpolation=cv2.INTER_AREA))

        # Everything is cut at twice the resolution and halved, which gives the foreground sub-pixel edges.
        rgb = halve(warp(image.example.rgb, cv2.INTER_LINEAR, 255))
        fine = warp(image.example.labels, cv2.INTER_NEAREST, 0)
        foreground = halve((fine > 0).astype(np.float32))
        weight = halve((fine >= 0).astype(np.float32))
        depth = halve(warp(image.depth, cv2.INTER_LINEAR, 0)) / np.float32(255)
        labels = np.where(fine[::2, ::2] > 0, fine[::2, ::2], fine[1::2, 1::2]).clip(0)
        centres = (cv2.transform(image.centres[None], cv2.invertAffineTransform(to_image))[0] - 0.5) / 2
        y, x = np.indices((size, size), np.float32)
        offsets = (centres[:, 1][labels] - y) / OFFSET_UNIT, (centres[:, 0][labels] - x) / OFFSET_UNIT

        normalise = recipe.macenko and rng.random() > UNNORMALISED_SHARE
        is_brown = rng.random() < recipe.brown_share
        density = stain.normalised_density(rgb, image.matrix) if normalise or is_brown else stain.optical_density(rgb)
        visible = np.ones_like(weight)
        if recipe.frozen_share and rng.random() < recipe.frozen_share:
            density = restaining.frozen_section(rng, density, foreground)
        elif recipe.faded_share and rng.random() < recipe.faded_share:
            density = restaining.faded(rng, density, labels, foreground)
        if is_brown:
            density = restaining.immunostain(rng, density, labels)
        elif rng.random() < recipe.artefact_share:
            if rng.random() < 0.25:
                density, visible = restaining.blue_stroma(rng, density, foreground), 0 * visible
            else:
                density, cover = add_artefact(rng, density)
                visible -= cover
        if recipe.jitter:
            density = restaining.jitter(rng, density)
        offset_weight = (labels > 0) * visible / np.sqrt(image.radii[labels])
        targets = np.stack([foreground * visible, *offsets, depth * visible, weight, offset_weight], dtype=np.float32)
        return density.clip(-0.25, stain.MAX_DENSITY), targets


def _placement(rng: Generator, image: Prepared, size: int, jitter: bool) -> NDArray[np.float64]:
    """(2, 3) map from a double-resolution crop to the image: flipped, turned and, with jitter, scaled."""
    angle = rng.uniform(0, 2 * np.pi) if jitter and rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    scale = np.exp(rng.triangular(-0.4, 0, 0.3) + rng.uniform(-0.1, 0.1, 2)) if jitter else np.ones(2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * scale * (rng.choice([-1, 1]), 1) * image.zoom / 2
    extent = np.array(image.example.labels.shape[::-1])
    margin = np.minimum(0.3 * size * image.zoom, extent / 2)
    centre = rng.uniform(margin, extent - margin)
    return np.asarray(np.c_[linear, centre - linear @ (size, size)])
