"""Random augmented crops of labelled images, with the maps that a network should give for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from wsiseg.models.architectures import FEATURE_PX
from wsiseg.nuclei import stain
from wsiseg.nuclei.instances import OFFSET_UNIT
from wsiseg.training import restaining, scanning
from wsiseg.training.artefacts import Image, add_artefact
from wsiseg.training.example import Example
from wsiseg.training.immunostaining import immunostain
from wsiseg.training.recipe import Recipe

# These crops skip Macenko, so that the weights also serve `--stain off`.
UNNORMALISED_SHARE = 0.25
BLUE_STROMA_SHARE = 0.2
# As a logarithm. Antigen retrieval swells nuclei, and the tumours that are sent for IHC have large ones.
IHC_ENLARGEMENT = 0.75


class Batch(NamedTuple):
    """`inputs` (N, H, W, 4) are the network's. `targets` (N, 6, H, W) and `types` are as `losses` takes them."""

    inputs: Image
    targets: Image
    types: Image


class Cut(NamedTuple):
    """One crop as it was labelled. `offsets` lead to each nucleus's centre, in (y, x)."""

    rgb: NDArray[np.uint8]
    labels: NDArray[np.int32]
    foreground: Image
    is_known: Image
    depth: Image
    offsets: tuple[Image, Image]


class Prepared:
    """An example with its balanced pixels, and the centre, radius, type and depth map of each nucleus."""

    def __init__(self, example: Example, mpp: float) -> None:
        self.example = example
        self.zoom = mpp / example.mpp
        self.rgb = example.balanced
        boxes = ndimage.find_objects(example.labels.clip(0))
        self.centres = np.zeros((len(boxes) + 1, 2), np.float32)
        self.radii = np.ones(len(boxes) + 1, np.float32)
        self.types = np.zeros((len(boxes) + 1, 0), np.float32) if example.types is None else example.types
        self.likeliest_types = np.c_[np.full(len(self.types), 1e-6), self.types].argmax(1) - 1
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
        self._types_only = {source.folder for source in recipe.sources if source.types_only}

    def batch(self, index: int) -> Batch:
        """As many crops as each step needs new ones."""
        rng = np.random.default_rng([self.recipe.seed, index])
        chosen = rng.choice(len(self.images), self.recipe.batch // self.recipe.showings, p=self.odds)
        inputs, targets, types = zip(*(self._crop(rng, self.images[each]) for each in chosen), strict=True)
        return Batch(np.stack(inputs), np.stack(targets), np.stack(types))

    def _crop(self, rng: Generator, image: Prepared) -> Batch:
        recipe, size = self.recipe, self.recipe.crop
        is_brown = not image.example.is_ihc and rng.random() < recipe.brown_share
        enlargement = np.exp(rng.uniform(0, IHC_ENLARGEMENT) * rng.random()) if is_brown else 1
        cut = _cut(image, size, _placement(rng, image, size, recipe.jitter, enlargement))
        normalises = is_brown or (recipe.macenko and rng.random() > UNNORMALISED_SHARE)
        density = (
            stain.normalised_density(cut.rgb, image.example.matrix) if normalises else stain.optical_density(cut.rgb)
        )
        cover = np.zeros_like(cut.foreground)
        if is_brown:
            density, cover = immunostain(rng, density, cut.labels, image.likeliest_types, recipe.mpp)
        elif not image.example.is_ihc:
            density, cover = self._as_other_he(rng, density, cut)
        is_ihc = is_brown or image.example.is_ihc
        if recipe.jitter:
            density = scanning.recoloured(rng, density, 0.5 if is_brown else 1)
            density = scanning.rescanned(rng, density, recipe.mpp, is_soft=is_ihc)
        inputs = np.dstack([density.clip(-0.25, stain.MAX_DENSITY), np.full_like(cover, is_ihc)])

        visible = 1 - cover
        # A large nucleus counts for more than a small one, but for less than its area.
        nucleus_weight = (cut.labels > 0) * visible / image.radii[cut.labels]
        teaches = image.example.source not in self._types_only
        offset_weight = teaches * np.sqrt(nucleus_weight * visible)
        maps = [cut.foreground * visible, *cut.offsets, cut.depth * visible, teaches * cut.is_known, offset_weight]
        # Size is a cue to the type, which a much enlarged crop would teach the network to ignore.
        types = image.types[cut.labels[::2, ::2]] * nucleus_weight[::2, ::2, None] / enlargement**4
        cells = size // FEATURE_PX
        types = types.reshape(cells, 2, cells, 2, types.shape[2]).mean((1, 3)).transpose(2, 0, 1)
        return Batch(inputs, np.stack(maps, dtype=np.float32), types.astype(np.float32))

    def _as_other_he(self, rng: Generator, density: Image, cut: Cut) -> tuple[Image, Image]:
        """(density, how far each pixel is hidden)"""
        recipe = self.recipe
        if rng.random() < recipe.frozen_share:
            density = restaining.frozen_section(rng, density, cut.foreground)
        elif rng.random() < recipe.faded_share:
            density = restaining.faded(rng, density, cut.labels, cut.foreground)
        if rng.random() >= recipe.artefact_share:
            return density, np.zeros_like(cut.foreground)
        if rng.random() < BLUE_STROMA_SHARE:
            return restaining.blue_stroma(rng, density, cut.foreground), np.ones_like(cut.foreground)
        density, cover = add_artefact(rng, density, recipe.mpp)
        return density, cover.clip(0, 1)


def _cut(image: Prepared, size: int, to_image: NDArray[np.float64]) -> Cut:
    def warp(array: NDArray[Any], method: int, outside: float) -> NDArray[Any]:
        flags = method | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(array, to_image, (2 * size,) * 2, flags=flags, borderValue=(outside,) * 3))

    def halve(array: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(cv2.resize(array, (size, size), interpolation=cv2.INTER_AREA))

    # Everything is cut at twice the resolution and halved, which gives the foreground sub-pixel edges.
    fine = warp(image.example.labels, cv2.INTER_NEAREST, 0)
    labels = np.where(fine[::2, ::2] > 0, fine[::2, ::2], fine[1::2, 1::2]).clip(0)
    centres = (cv2.transform(image.centres[None], cv2.invertAffineTransform(to_image))[0] - 0.5) / 2
    y, x = np.indices((size, size), np.float32)
    return Cut(
        rgb=halve(warp(image.rgb, cv2.INTER_LINEAR, 255)),
        labels=labels,
        foreground=halve((fine > 0).astype(np.float32)),
        is_known=halve((fine >= 0).astype(np.float32)),
        depth=halve(warp(image.depth, cv2.INTER_LINEAR, 0)) / np.float32(255),
        offsets=((centres[:, 1][labels] - y) / OFFSET_UNIT, (centres[:, 0][labels] - x) / OFFSET_UNIT),
    )


def _placement(rng: Generator, image: Prepared, size: int, jitter: bool, enlargement: float) -> NDArray[np.float64]:
    """(2, 3) map from a double-resolution crop to the image: flipped, turned and, with jitter, scaled."""
    angle = rng.uniform(0, 2 * np.pi) if jitter and rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    scale = np.exp(rng.triangular(-0.4, 0, 0.3) + rng.uniform(-0.1, 0.1, 2)) if jitter else np.ones(2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = turn * scale * (rng.choice([-1, 1]), 1) * image.zoom / enlargement / 2
    extent = np.array(image.example.labels.shape[::-1])
    margin = np.minimum(0.3 * size * image.zoom, extent / 2)
    centre = rng.uniform(margin, extent - margin)
    return np.asarray(np.c_[linear, centre - linear @ (size, size)])
