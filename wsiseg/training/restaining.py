"""Real tissue as another laboratory might have cut or stained it. Crops are optical density."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from wsiseg.nuclei.stain import MIX, UNMIX
from wsiseg.training.artefacts import Image, blur, noise


def blue_stroma(rng: Generator, density: Image, foreground: Image) -> Image:
    """Real fibres and cytoplasm, with the nuclei painted out and the rest turned towards haematoxylin."""
    keep = 1 - blur(cv2.dilate(foreground, np.ones((7, 7), np.uint8)), 1.5)
    stroma = density[..., 1].clip(0) * keep
    stroma = stroma + (1 - keep) * (stroma[::-1, ::-1] + (1 - keep[::-1, ::-1]) * blur(stroma, 6))
    pale, dark = np.percentile(stroma[::4, ::4], [rng.uniform(1, 50), 98])
    amount = ((stroma - pale) / (dark - pale + 0.15)).clip(0, 1.2)
    blueness = rng.uniform(0.3, 1)
    colour = blueness * MIX[:, 0] + (1 - blueness) * MIX[:, 1]
    return np.asarray(amount[..., None] * rng.uniform(0.8, 2.5) * colour, np.float32)


def frozen_section(rng: Generator, density: Image, foreground: Image) -> Image:
    """A thick section: solid nuclei in purple cytoplasm, so dark that the scanner's flare hides their contrast."""
    size = len(density)
    # Dim photographs have no white, and would turn black.
    density = density - rng.uniform(0.3, 1) * np.percentile(density[::4, ::4], 5, axis=(0, 1)).astype(np.float32)
    density = _smudged(density * rng.uniform(1, 1.4), foreground, rng.uniform(0.2, 1))
    haematoxylin, eosin, residual = cv2.split(cv2.transform(density, UNMIX))
    tissue = np.tanh(3 * blur(density[..., 1], 0.7).clip(0))
    wash = tissue * (rng.uniform(0, 1) + rng.uniform(0, 0.4) * noise(rng, size, 50)).clip(0)
    haematoxylin = haematoxylin + wash + rng.uniform(0, 0.6) * (eosin + blur(foreground, rng.uniform(0.6, 1.5)))
    density = np.asarray(cv2.transform(cv2.merge([haematoxylin, eosin, residual]), MIX), np.float32)
    # Ice tears the tissue where it is thinnest, and spares the nuclei.
    ice = 0.6 * noise(rng, size, rng.uniform(8, 30)) + 0.25 * noise(rng, size, 4) - 2 * blur(foreground, 2)
    ice -= (density[..., 1] - density[..., 1].mean()) / (density[..., 1].std() + 0.05) * 0.7
    torn = (2 * (ice - rng.uniform(0, 2))).clip(0, 1) * (1 - foreground)
    density = blur(density * (1 - torn[..., None]), rng.uniform(0.3, 0.8))
    flare = np.exp(-rng.uniform(2.2, 4) * np.array([0.85, 1, 0.7], np.float32))
    return np.asarray(-np.log(np.exp(-density) * (1 - flare) + flare) * rng.uniform(0.67, 1), np.float32)


def faded(rng: Generator, density: Image, labels: NDArray[np.int32], foreground: Image) -> Image:
    """Weakly stained or poorly fixed tissue: each nucleus smudged, and paled towards what surrounds it."""
    density = _smudged(density, foreground, rng.uniform(0, 0.8))
    fade = (rng.uniform(0, 0.6, labels.max() + 1) * rng.uniform(0.3, 1)).astype(np.float32)
    fade[0] = 0
    amount = blur(cv2.dilate(fade[labels], np.ones((3, 3), np.uint8)), 1)[..., None]
    density = density + amount * (_mean_within(density, 1 - foreground, 6) - density)
    if rng.random() < 0.4:  # Unstained cytoplasm refracts, which draws fine grey lines.
        lines = np.exp(-((noise(rng, len(density), rng.uniform(4, 10)) / 0.3) ** 2)) * (1 - 0.7 * foreground)
        density += (rng.uniform(0.2, 0.8) * (blur(lines, 0.6) - blur(lines, 1.5)))[..., None]
    return np.asarray(density * rng.uniform(0.55, 1.05), np.float32)


def _smudged(density: Image, foreground: Image, amount: float) -> Image:
    """Nuclei with less of their chromatin's texture."""
    return density + amount * foreground[..., None] * (_mean_within(density, foreground, 1.5) - density)


def _mean_within(density: Image, mask: Image, sigma: float) -> Image:
    weight = mask + 1e-3
    return blur(density * weight[..., None], sigma) / blur(weight, sigma)[..., None]
