"""Optical density, Macenko normalisation and colour deconvolution."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

BACKGROUND = 240
DENSITY_CUT = 0.15
MAX_DENSITY = 3.0
DENSITY_TABLE = np.minimum(np.log(BACKGROUND / np.arange(256).clip(1)), MAX_DENSITY).astype(np.float32)

# Macenko's customary target: stain vectors, and the 99th percentile of each stain's concentration.
REFERENCE_H = (0.5626, 0.7201, 0.4062)
REFERENCE_E = (0.2159, 0.8012, 0.5581)
REFERENCE_STRENGTH = (1.9705, 1.0308)
DAB = (0.268, 0.570, 0.776)

# Scaling a percentile to the target without a bound turns nucleus-free stroma blue.
GAIN_RANGE = (0.67, 1.5)
MIN_PIXELS = 500
MIN_SEPARATION_DEGREES = 12
MAX_DEVIATION_DEGREES = 25

# Red density over green. Of 66,582 labelled nuclei in the four training sets, 3 lie above this.
INK_RED_OVER_GREEN = 1.1
INK_OVER_HAEMATOXYLIN = 1.15

Vector = tuple[float, float, float]


def optical_density(rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Natural-log optical density of uint8 pixels of any shape."""
    return np.asarray(cv2.LUT(rgb, DENSITY_TABLE), np.float32) if rgb.size else np.zeros(rgb.shape, np.float32)


def basis(haematoxylin: Vector, eosin: Vector) -> NDArray[np.float64]:
    """(3, 3) matrix whose unit columns are the two stains and the residual at right angles to both."""
    columns = np.array([haematoxylin, eosin, np.cross(haematoxylin, eosin)]).T
    return np.asarray(columns / np.linalg.norm(columns, axis=0))


# From amounts of the reference stains and their residual to optical density, and back.
MIX = basis(REFERENCE_H, REFERENCE_E).astype(np.float32)
UNMIX = np.linalg.inv(MIX)


@dataclass(frozen=True)
class StainFit:
    """A slide's stain vectors and the 99th percentile of each stain. `fitted` is false for the reference vectors."""

    haematoxylin: Vector = REFERENCE_H
    eosin: Vector = REFERENCE_E
    strength: tuple[float, float] = REFERENCE_STRENGTH
    fitted: bool = False

    @property
    def matrix(self) -> NDArray[np.float32]:
        """The whole normalisation as a (3, 3) matrix on optical density.

        The residual is kept, where Macenko drops it: without it green ink would look like haematoxylin.
        """
        gains = np.clip(np.divide(REFERENCE_STRENGTH, np.maximum(self.strength, 1e-3)), *GAIN_RANGE)
        unmix = np.linalg.inv(basis(self.haematoxylin, self.eosin))
        return np.asarray(basis(REFERENCE_H, REFERENCE_E) @ np.diag([*gains, 1]) @ unmix, np.float32)

    @property
    def ink_limit(self) -> float:
        """Both stains absorb more green than red. What absorbs red more than this many times as much is ink.

        The limit rises with the slide's own haematoxylin, so that a blue cast loses no nuclei.
        """
        return max(INK_RED_OVER_GREEN, INK_OVER_HAEMATOXYLIN * self.haematoxylin[0] / self.haematoxylin[1])


def fit_macenko(rgb: NDArray[np.uint8]) -> StainFit:
    """Fit (..., 3) pixels. An implausible fit keeps the reference vectors; glass alone gives the identity."""
    density = optical_density(rgb).reshape(-1, 3)
    red, green, blue = density.T
    usable = np.maximum(np.maximum(red, green), blue) < MAX_DENSITY
    stained = np.minimum(np.minimum(red, green), blue) > DENSITY_CUT
    for _ in range(2):
        if np.count_nonzero(usable & stained) < MIN_PIXELS:
            return StainFit()
        haematoxylin, eosin = _extreme_vectors(density[usable & stained].astype(np.float64))
        if haematoxylin[2] < haematoxylin[0]:
            break
        # Haematoxylin is blue. Ink or pigment has taken its place, so fit again without brown and grey pixels.
        usable &= blue < 0.7 * green
    fitted = (
        _degrees(haematoxylin, eosin) > MIN_SEPARATION_DEGREES
        and _degrees(haematoxylin, REFERENCE_H) < MAX_DEVIATION_DEGREES
        and _degrees(eosin, REFERENCE_E) < MAX_DEVIATION_DEGREES
    )
    if not fitted:
        haematoxylin, eosin = REFERENCE_H, REFERENCE_E
    amounts = np.linalg.inv(basis(haematoxylin, eosin))[:2] @ density[usable & (green > DENSITY_CUT)].T
    strength = np.percentile(amounts, 99, axis=1)
    return StainFit(haematoxylin, eosin, (float(strength[0]), float(strength[1])), fitted)


def _extreme_vectors(density: NDArray[np.float64]) -> tuple[Vector, Vector]:
    """(haematoxylin, eosin): the robust extreme angles in the plane of the two largest singular vectors."""
    plane = np.linalg.eigh(density.T @ density)[1][:, :0:-1]
    plane *= np.where(plane[0] < 0, -1, 1)
    along, across = (density @ plane).T
    angles = np.percentile(np.arctan2(across, along), [1, 99])
    eosin, haematoxylin = sorted((plane @ [np.cos(angle), np.sin(angle)]).tolist() for angle in angles)
    return tuple(haematoxylin), tuple(eosin)


def _degrees(a: Vector, b: Vector) -> float:
    return float(np.degrees(np.arccos(np.clip(np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b), -1, 1))))


def normalised_density(rgb: NDArray[np.uint8], matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    """Optical density of (H, W, 3) pixels after normalisation."""
    return np.asarray(cv2.transform(optical_density(rgb), matrix), np.float32)


def to_rgb(density: NDArray[np.floating]) -> NDArray[np.uint8]:
    """The inverse of `optical_density`."""
    return np.asarray(np.rint(BACKGROUND * np.exp(-density)).clip(0, 255), np.uint8)
