"""Labelled H&E redrawn as IHC, since no labelled IHC may be trained on. Crops are optical density."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from wsiseg.nuclei import stain
from wsiseg.training.artefacts import Image, blood, blur, noise, patch, resized

# Counterstains, from purple through grey-blue to cyan. Each crop takes a mixture.
COUNTERSTAINS = np.array(
    [(0.62, 0.72, 0.31), (0.65, 0.7, 0.29), (0.68, 0.6, 0.42), (0.76, 0.58, 0.28), (0.88, 0.44, 0.16)]
)
DAB_COLOURS = np.array([stain.DAB, (0.2, 0.58, 0.79), (0.38, 0.58, 0.72), (0.27, 0.67, 0.69)])
DAB_RANGE = (0.2, 10.0)


@dataclass(frozen=True)
class Tissue:
    """One H&E crop. `nuclear` is its haematoxylin, and `types` the type of each label, or -1."""

    nuclear: Image
    eosin: Image
    labels: NDArray[np.int32]
    types: NDArray[np.intp]
    per_um: float

    @property
    def size(self) -> int:
        return len(self.labels)

    def mean_by_label(self, image: Image) -> Image:
        labels, count = self.labels.ravel(), len(self.types)
        means = np.bincount(labels, image.ravel(), count) / np.bincount(labels, minlength=count).clip(1)
        return np.asarray(means, np.float32)

    def noise(self, rng: Generator, scale_um: float) -> Image:
        return noise(rng, self.size, scale_um * self.per_um)


def immunostain(
    rng: Generator, density: Image, labels: NDArray[np.int32], types: NDArray[np.intp], mpp: float
) -> tuple[Image, Image]:
    """(density, cover): no eosin, a counterstain, and DAB in some nuclei or around them. Red cells cover the rest."""
    density = density - np.percentile(density[::4, ::4], 2, axis=(0, 1)).astype(np.float32).clip(0)
    haematoxylin, eosin, _ = cv2.split(cv2.transform(density, stain.UNMIX).clip(0))
    nuclear = haematoxylin + rng.uniform(0, 0.35) * eosin
    tissue = Tissue(nuclear, eosin, labels, types, 1 / mpp)
    brown = _nuclear_dab(rng, tissue) if rng.random() < 0.85 else np.zeros_like(eosin)
    blue = _counterstain(rng, tissue) * (1 - rng.uniform(0.2, 0.9) * brown.clip(0, 1))
    brown += _background_dab(rng, tissue)
    stained = blue[..., None] * _mixture(rng, COUNTERSTAINS) + brown[..., None] * _mixture(rng, DAB_COLOURS)
    # DAB scatters light, so thick deposits turn black rather than ever redder.
    stained += rng.uniform(0, 0.9) * (brown - rng.uniform(0.8, 2)).clip(0)[..., None]
    stained += _unstained_tissue(rng, tissue)
    cover = np.zeros_like(eosin)
    if rng.random() < 0.08:
        stained, cover = _with_red_cells(rng, stained, mpp)
    if rng.random() < 0.3:  # Flare keeps some scanners from ever showing black.
        flare = np.float32(np.exp(-rng.uniform(1.6, 3.2)))
        stained = -np.log(np.exp(-stained) * (1 - flare) + flare)
    return stained.astype(np.float32), cover


def _mixture(rng: Generator, colours: NDArray[np.float64]) -> Image:
    return np.asarray(rng.dirichlet(np.full(len(colours), 0.4)) @ colours + rng.normal(0, 0.02, 3), np.float32)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _counterstain(rng: Generator, tissue: Tissue) -> Image:
    """Haematoxylin whose strength varies by crop and by nucleus. Antigen retrieval washes out the chromatin."""
    is_nucleus = tissue.labels > 0
    usual = float(tissue.nuclear[is_nucleus].mean()) if is_nucleus.any() else 1.0
    gains = np.exp(rng.normal(0, rng.uniform(0.1, 0.4), len(tissue.types))).astype(np.float32)
    gains[0] = rng.uniform(0.25, 1)
    nuclear = tissue.nuclear / max(usual, 0.5)
    smudged = nuclear + rng.uniform(0, 0.9) * (blur(nuclear, rng.uniform(0.4, 0.9) * tissue.per_um) - nuclear)
    flattened = (smudged + 0.02) ** np.float32(rng.uniform(0.7, 1.2))
    uneven = flattened * blur(gains[tissue.labels], 0.6 * tissue.per_um)
    return np.asarray(uneven * _log_uniform(rng, 0.16, 1.5), np.float32)


def _nuclear_dab(rng: Generator, tissue: Tissue) -> Image:
    """DAB from faint and grainy to black, which spills a little past each nucleus's edge."""
    count = len(tissue.types)
    share = np.full(count, rng.uniform(0.03, 1) ** 1.5)
    if rng.random() < 0.25:  # A marker of one type of cell.
        share[tissue.types != tissue.types[rng.choice(tissue.labels.ravel(), 16).max()]] *= 0.15
    faintest = _log_uniform(rng, DAB_RANGE[0], 2)
    darkest = _log_uniform(rng, 1.2 * faintest + 0.4, DAB_RANGE[1]) if rng.random() < 0.5 else DAB_RANGE[1]
    strength = np.exp(rng.uniform(np.log(faintest), np.log(darkest), count)) * (rng.random(count) < share)
    strength[0] = 0
    graininess = (rng.uniform(0, 1, count) ** 2 * rng.uniform(0.2, 1)).astype(np.float32)

    chromatin = tissue.nuclear / (tissue.mean_by_label(tissue.nuclear)[tissue.labels] + 0.05)
    grains = np.exp(graininess[tissue.labels] * tissue.noise(rng, rng.uniform(0.9, 2.2)))
    texture = (chromatin.clip(0.1, 2) ** np.float32(rng.uniform(0.3, 1.6))) * grains
    inside = strength.astype(np.float32)[tissue.labels] * texture
    if rng.random() < 0.4:  # In poorly fixed tissue the antigen leaks into the cytoplasm, in tongues and grains.
        reach = np.ones((2 * round(rng.uniform(0.5, 1.5) * tissue.per_um) + 1,) * 2, np.uint8)
        tongues = (tissue.noise(rng, rng.uniform(2, 6)) + 0.4 * tissue.noise(rng, 1) - rng.uniform(-0.2, 1)).clip(0, 1)
        inside = np.maximum(
            inside, blur(cv2.dilate(inside, reach), 0.4 * tissue.per_um) * tongues * rng.uniform(0.3, 1)
        )
    y, x = np.indices(inside.shape, np.float32)
    ripple = rng.uniform(0.1, 0.55) * tissue.per_um
    ragged = cv2.remap(
        inside, x + ripple * tissue.noise(rng, 2.5), y + ripple * tissue.noise(rng, 2.5), cv2.INTER_LINEAR
    )
    halo = rng.uniform(0, 0.25) * blur(inside, rng.uniform(0.8, 2) * tissue.per_um) * (0.5 + tissue.eosin.clip(0, 1))
    return np.asarray(blur(ragged, rng.uniform(0.15, 0.45) * tissue.per_um) + halo, np.float32)


def _background_dab(rng: Generator, tissue: Tissue) -> Image:
    """A faint haze and, for some markers, brown cytoplasm or membranes around blue nuclei."""
    dab = np.asarray(_log_uniform(rng, 0.01, 0.2) * (tissue.eosin + 0.5 * tissue.nuclear), np.float32)
    kind = rng.random()
    if kind > 0.35 or not tissue.labels.any():
        return dab
    is_outside = tissue.labels == 0
    distance, nearest = cv2.distanceTransformWithLabels(
        is_outside.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    cells = np.r_[0, tissue.labels[~is_outside]][nearest]
    reach = (rng.uniform(1, 6) + 0.7 * tissue.noise(rng, 5)) * tissue.per_um
    cells[distance > reach] = 0
    by_cell = rng.uniform(0.3, 1, len(tissue.types)) * (rng.random(len(tissue.types)) < rng.uniform(0.15, 1.3))
    by_cell[0] = 0
    if kind < 0.14:
        membranes = cv2.morphologyEx(cells.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
        where = (membranes + rng.uniform(0, 0.3)) * by_cell[cells] * 1.5
    elif kind < 0.27:
        where = by_cell[cells] * (0.3 + tissue.eosin)
    else:
        where = patch(rng, tissue.size) * tissue.eosin ** np.float32(rng.uniform(1, 2))
    uneven = np.exp(rng.uniform(0.1, 0.5) * tissue.noise(rng, rng.uniform(1, 4)))
    spared = where * uneven * np.where(is_outside, 1, rng.uniform(0, 0.3))
    return dab + blur(spared, rng.uniform(0.25, 0.7) * tissue.per_um) * _log_uniform(rng, 0.3, 3)


def _unstained_tissue(rng: Generator, tissue: Tissue) -> Image:
    """What eosin would have stained is still faintly grey, and refraction draws its edges."""
    body = np.tanh(1.5 * tissue.eosin + 0.5 * tissue.nuclear)
    edges = np.abs(blur(tissue.eosin, 0.3 * tissue.per_um) - blur(tissue.eosin, 0.9 * tissue.per_um))
    grey = rng.uniform(0, 0.2) * body + rng.uniform(0, 0.8) ** 2 * edges
    return np.asarray(grey[..., None] * rng.uniform(0.75, 1.25, 3), np.float32)


def _with_red_cells(rng: Generator, density: Image, mpp: float) -> tuple[Image, Image]:
    """Without eosin they are pale yellow-grey discs, or tan where their own peroxidase is active."""
    size = len(density)
    cells, cover = blood(rng, np.zeros((round(2 * size * mpp),) * 2 + (3,), np.float32))
    amount, cover = resized(cells[..., 1], size) / cells[..., 1].max(initial=0.1), resized(cover, size)
    colour = np.array([rng.uniform(0.5, 1), rng.uniform(0.8, 1), rng.uniform(1, 1.4)], np.float32)
    return density * (1 - cover[..., None]) + amount[..., None] * colour * rng.uniform(0.1, 0.55), cover
