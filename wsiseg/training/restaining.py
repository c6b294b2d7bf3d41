"""Real tissue as another laboratory might have cut, stained or scanned it. Crops are optical density."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from wsiseg.nuclei import stain
from wsiseg.nuclei.stain import MIX, UNMIX
from wsiseg.training.artefacts import Image, blur, noise


def jitter(rng: Generator, density: Image) -> Image:
    """Vary the stains' colours and strengths, the contrast, the focus and the noise."""
    gains = np.exp(rng.normal(0, (0.16, 0.25, 0.2)) + rng.normal(0, 0.12))
    matrix = (MIX + rng.normal(0, 0.035, (3, 3))) * gains @ UNMIX
    density = np.asarray(cv2.transform(density, np.c_[matrix, rng.normal(0, 0.03) + rng.normal(0, 0.012, 3)]))
    density = density * (1 + rng.uniform(-0.08, 0.08) * (density - 1))
    focus = rng.random()
    if focus < 0.25:
        density = blur(density, rng.uniform(0.3, 0.9) if focus > 0.04 else rng.uniform(0.9, 1.8))
    elif focus < 0.55:
        density += rng.uniform(0.2, 1.3) * (density - blur(density, 0.9))
    if rng.random() < 0.2:
        density += rng.uniform(0, 0.04) * rng.standard_normal(density.shape, np.float32)
    if rng.random() < 0.2:
        encoded = cv2.imencode(".jpg", stain.to_rgb(density), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])[1]
        density = stain.optical_density(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8))
    return density


def immunostain(rng: Generator, density: Image, labels: NDArray[np.int32]) -> Image:
    """Recolour H&E as IHC: no eosin, a pale counterstain, and some nuclei or cytoplasm brown."""
    haematoxylin, eosin, _ = cv2.split(cv2.transform(density, UNMIX).clip(0))
    count = labels.max() + 1
    positive = (rng.random(count) < rng.uniform(0, 1.1)) * rng.uniform(0.4, 1.6, count)
    positive[0] = 0
    brown = blur(positive[labels], 0.8)
    cytoplasm = rng.uniform(-0.7, 0.7) * noise(rng, len(labels), 40).clip(0, 1) * blur(labels == 0, 0.8)
    blue = (haematoxylin * (1 - 0.8 * brown.clip(0, 1)) + rng.uniform(0, 0.3) * eosin) * rng.uniform(0.3, 0.9)
    dab = brown * (haematoxylin + 0.3 * eosin + 0.2) + cytoplasm.clip(0) * eosin
    counterstain = np.array([rng.uniform(0.6, 0.78), 0.65, rng.uniform(0.2, 0.4)], np.float32)
    return np.asarray(blue[..., None] * counterstain + dab[..., None] * np.array(stain.DAB, np.float32), np.float32)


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
