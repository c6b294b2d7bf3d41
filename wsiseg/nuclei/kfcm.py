"""Fuzzy c-means and its kernel forms, and segmentation with no network.

A pixel's features are its haematoxylin and eosin after normalisation. The paper's correlation distance ignores
darkness, the main cue for a nucleus, and is undefined for grey. So the modified form appends two constants to the
features before it correlates them: darkness then changes the correlation, and no pixel is without variance.
"""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei import stain
from wsiseg.nuclei.ebft import bridge_and_fill_all
from wsiseg.nuclei.instances import Instances

Variant = Literal["fcm", "kfcm", "modified"]
Floats = NDArray[np.float32]

UNMIX = stain.UNMIX[:2]
CLUSTERS = 2
EOSIN_WEIGHT = 0.4
ANCHOR = 2.0
KERNEL_WIDTH = 4.0  # In variances of the data.
LOCAL_ROUNDS = 2
NEIGHBOUR_WEIGHTS = np.array([[0.41, 0.5, 0.41], [0.5, 0, 0.5], [0.41, 0.5, 0.41]], np.float32) / 2
MEMBERSHIP = 0.5
MIN_TISSUE_DENSITY = 0.3  # Glass would otherwise take one of the clusters.
MIN_CENTRE_HAEMATOXYLIN = 0.6
SMOOTHING_PX = 0.4
SEED_SMOOTHING_PX = 1.0
SEED_DISTANCE_PX = 4
SEED_DARKNESS = 2.0
MIN_AREA_PX = 24


@dataclass(frozen=True)
class Clusters:
    """Centres in feature space, the nuclear one first, and the kernel's squared width."""

    variant: Variant
    centres: tuple[tuple[float, ...], ...]
    width: float
    mean: tuple[float, ...]


def features(amounts: Floats, variant: Variant) -> Floats:
    """Features of (..., 2) stain amounts. Half their squared distance is, for `modified`, one minus correlation."""
    weighted = amounts * np.array([1, EOSIN_WEIGHT], np.float32)
    if variant != "modified":
        return weighted
    padded = np.concatenate([weighted, np.broadcast_to(np.array([ANCHOR, -ANCHOR], np.float32), weighted.shape)], -1)
    centred = padded @ (np.eye(4, dtype=np.float32) - np.float32(0.25))
    return np.asarray(centred / np.sqrt(np.einsum("...i,...i", centred, centred))[..., None])


def _distances(points: Floats, clusters: Clusters) -> Floats:
    """(clusters, ...) squared distances or, with a kernel K, 1 - K."""
    differences = (points - np.array(centre, np.float32) for centre in clusters.centres)
    squared = np.stack([np.einsum("...i,...i", each, each) for each in differences])
    return np.asarray(squared if clusters.variant == "fcm" else -np.expm1(-squared / np.float32(clusters.width)))


def _memberships(costs: Floats) -> Floats:
    """The update for fuzziness m = 2."""
    inverse = 1 / (costs + np.float32(1e-7))
    return np.asarray(inverse / inverse.sum(0))


def fit_clusters(density: Floats, variant: Variant = "modified") -> Clusters:
    """Fit the centres to (n, 3) normalised densities sampled from a whole slide, so that tiles show no seams."""
    density = density[density[:, 1] > MIN_TISSUE_DENSITY]
    amounts = density[:: max(len(density) // 30_000, 1)] @ UNMIX.T
    if len(amounts) < 100:
        amounts = np.array([[1.5, 0.5], [0.4, 0.6]], np.float32)
    points = features(amounts, variant)
    centres = np.stack([part.mean(0) for part in np.array_split(points[np.argsort(-amounts[:, 0])], CLUSTERS)])
    width, mean = KERNEL_WIDTH * float(points.var(0).sum()) + 1e-6, tuple(points.mean(0).tolist())
    for _ in range(30):
        distances = _distances(points, Clusters(variant, tuple(map(tuple, centres.tolist())), width, mean))
        weights = _memberships(distances) ** 2 * (1 if variant == "fcm" else 1 - distances) + 1e-12
        weights /= weights.sum(1, keepdims=True)
        centres = weights @ points
    typical = weights @ amounts
    order = np.argsort(-typical[:, 0])
    # Clustering always finds a darkest cluster. In tissue without nuclei, that must not become nuclei.
    if typical[order[0], 0] < MIN_CENTRE_HAEMATOXYLIN:
        centres[order[0]] = features(np.array([2 * MIN_CENTRE_HAEMATOXYLIN, typical[order[0], 1]], np.float32), variant)
    return Clusters(variant, tuple(map(tuple, centres[order].tolist())), width, mean)


def nuclear_membership(amounts: Floats, clusters: Clusters) -> Floats:
    """How far each pixel of an (H, W, 2) image of stain amounts belongs to the nuclear cluster."""
    points = features(amounts, clusters.variant)
    own = _distances(points, clusters)
    if clusters.variant != "modified":
        return np.asarray(_memberships(own)[0])
    between = _distances(np.array(clusters.centres, np.float32), clusters) + np.eye(CLUSTERS, dtype=np.float32)
    eta = between.min(0) / (_distances(np.array(clusters.mean, np.float32), clusters).max() + np.float32(1e-7))
    fixed = own + eta[:, None, None] * _distances(np.asarray(cv2.blur(points, (3, 3)), np.float32), clusters)
    memberships = _memberships(fixed)
    for _ in range(LOCAL_ROUNDS):
        fuzzy_factor = np.stack([cv2.filter2D(each, -1, NEIGHBOUR_WEIGHTS) for each in (1 - memberships) ** 2 * own])
        memberships = _memberships(fixed + fuzzy_factor)
    return np.asarray(memberships[0])


def segment(density: Floats, clusters: Clusters, mpp: float) -> Instances:
    """Nuclei in (H, W, 3) normalised density: cluster, bridge and fill, then split clumps at their necks."""
    from skimage.segmentation import watershed

    amounts = np.asarray(cv2.GaussianBlur(cv2.transform(density, UNMIX), (0, 0), SMOOTHING_PX), np.float32)
    membership = nuclear_membership(amounts, clusters)
    inside = cv2.morphologyEx((membership > MEMBERSHIP).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    # Only small holes belong to a nucleus; a large one is the lumen within a ring of them.
    _, gaps, facts, _ = cv2.connectedComponentsWithStats(1 - inside, connectivity=4)
    inside |= (facts[:, cv2.CC_STAT_AREA] < 2 * MIN_AREA_PX)[gaps]

    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 5).clip(max=25) + SEED_DARKNESS * amounts[..., 0]
    height = cv2.GaussianBlur(depth, (0, 0), SEED_SMOOTHING_PX)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * SEED_DISTANCE_PX + 1,) * 2)
    peaks = (height == cv2.dilate(height, disc)) & (inside > 0)
    count, seeds = cv2.connectedComponents(peaks.view(np.uint8), ltype=cv2.CV_32S)
    labels = watershed(-height, seeds, mask=inside).astype(np.int32)
    labels = bridge_and_fill_all(labels, mpp)

    area = np.bincount(labels.ravel(), minlength=count)
    confidence = np.bincount(labels.ravel(), membership.ravel(), count) / area.clip(1)
    labels *= (area >= MIN_AREA_PX)[labels]
    strength = np.abs(membership - np.float32(MEMBERSHIP)) + np.float32(0.01)
    return Instances(labels, 4 * np.where(labels > 0, strength, -strength), confidence)
