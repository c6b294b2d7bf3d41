"""One crop as another scanner and codec might have given it. Crops are optical density."""

import cv2
import numpy as np
from numpy.random import Generator

from wsiseg.nuclei import stain
from wsiseg.nuclei.stain import MIX, UNMIX
from wsiseg.training.artefacts import Image, blur

JPEG_SHARE = 0.2
WEBP_SHARE = 0.07


def recoloured(rng: Generator, density: Image, amount: float) -> Image:
    """Vary the stains' colours and strengths, by `amount` from 0 to 1, and the glass and the contrast."""
    gains = np.exp(amount * rng.normal(0, (0.16, 0.25, 0.2)) + rng.normal(0, 0.12))
    matrix = (MIX + amount * rng.normal(0, 0.035, (3, 3))) * gains @ UNMIX
    glass = rng.normal(0, 0.03) + rng.normal(0, 0.012, 3)
    density = np.asarray(cv2.transform(density, np.c_[matrix, glass]), np.float32)
    contrast: Image = 1 + rng.uniform(-0.08, 0.08) * (density.clip(max=stain.MAX_DENSITY) - 1)
    return density * contrast


def rescanned(rng: Generator, density: Image, mpp: float, is_soft: bool) -> Image:
    """Vary the focus, the noise and the compression. `is_soft` makes blur likelier."""
    # Optics and codecs act on light, not on density. That matters beside black nuclei.
    light, per_um = np.exp(-density), 1 / mpp
    focus = rng.random() * (0.7 if is_soft else 1)
    if focus < 0.25:
        light = blur(light, per_um * (rng.uniform(0.15, 0.45) if focus > 0.05 else rng.uniform(0.45, 0.9)))
    elif focus < 0.5:
        light += rng.uniform(0.2, 1.1) * (light - blur(light, 0.45 * per_um))
    if rng.random() < 0.2:
        light += rng.uniform(0, 0.02) * rng.standard_normal(light.shape, np.float32)
    rgb = cv2.convertScaleAbs(light.clip(0), alpha=stain.BACKGROUND)
    codec = rng.random()
    if codec < JPEG_SHARE + WEBP_SHARE:
        suffix, quality = (
            (".jpg", cv2.IMWRITE_JPEG_QUALITY) if codec < JPEG_SHARE else (".webp", cv2.IMWRITE_WEBP_QUALITY)
        )
        encoded = cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [quality, int(rng.integers(35, 92))])[1]
        rgb = cv2.cvtColor(cv2.imdecode(encoded, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
    return stain.optical_density(np.asarray(rgb, np.uint8))
