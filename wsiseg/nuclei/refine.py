"""Refinement: EBFT closes each nucleus's gaps, and KFCM, with centres fitted to that nucleus, moves its boundary.

Chromatin is too uneven for single pixels to be trusted. So a pixel's membership is blended with that of its ring:
the nucleus's pixels at the same distance from its edge.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.ebft import bridge_and_fill_all
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.jit import jit
from wsiseg.nuclei.stain import UNMIX, optical_density

BAND_UM = 1.5
SMOOTHING_UM = 0.15
RING_SHARE = 0.8
# The membership at a nucleus's edge, and how much a membership above or below it counts against the field's log-odds.
EDGE_MEMBERSHIP = 0.55
STAIN_WEIGHT = 0.45
# The log-odds of a pixel for which nothing speaks but that it is in a mask.
BARELY = 0.025
ROUNDS = 5


def refine(instances: Instances, rgb: NDArray[np.uint8], matrix: NDArray[np.float32], mpp: float) -> Instances:
    """Move boundaries by up to `BAND_UM`. The surer the field is, the less they move. No label is added or merged."""
    haematoxylin = cv2.transform(optical_density(rgb), UNMIX[:1] @ matrix)
    haematoxylin = np.asarray(cv2.GaussianBlur(haematoxylin, (0, 0), SMOOTHING_UM / mpp), np.float32)
    band, field = max(round(BAND_UM / mpp), 1), instances.field.copy()
    labels = bridge_and_fill_all(instances.labels, mpp)
    np.maximum(field, BARELY, out=field, where=labels != instances.labels)
    owners = _spread(labels, band)
    _recluster(haematoxylin, owners, _rings(labels, band), band, len(instances.confidence), field)
    return instances._replace(labels=owners, field=field)


def _rings(labels: NDArray[np.int32], band: int) -> NDArray[np.uint8]:
    """1 to `band` outside the nuclei and the next `band` numbers inside, counting inwards. Their cores are higher."""
    rings = grown = shrunk = (labels > 0).view(np.uint8)
    for step in range(band):
        kernel = cv2.getStructuringElement(cv2.MORPH_RECT if step % 2 else cv2.MORPH_CROSS, (3, 3))
        grown, shrunk = cv2.dilate(grown, kernel), cv2.erode(shrunk, kernel)
        if not step:  # Where two nuclei touch, both have an edge.
            shrunk &= cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, kernel) == 0
        rings = rings + grown + shrunk
    return rings


@jit
def _spread(labels: NDArray[np.int32], steps: int) -> NDArray[np.int32]:
    """Give background pixels within `steps` of a nucleus to the nearest one."""
    height, width = labels.shape
    owners = labels.copy()
    for step in range(steps):
        before = owners.copy()
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                near = max(before[y - 1, x], before[y, x - 1], before[y, x + 1], before[y + 1, x])
                if step % 2 and not near:
                    near = max(before[y - 1, x - 1], before[y - 1, x + 1], before[y + 1, x - 1], before[y + 1, x + 1])
                owners[y, x] = before[y, x] if before[y, x] else near
    return owners


@jit
def _recluster(
    stain: NDArray[np.float32],
    owners: NDArray[np.int32],
    rings: NDArray[np.uint8],
    band: int,
    count: int,
    field: NDArray[np.float32],
) -> None:
    """Two-cluster KFCM within each nucleus's band. Updates `field`, and clears `owners` where that ends negative."""
    values, owner, ring, logit = stain.reshape(-1), owners.reshape(-1), rings.reshape(-1), field.reshape(-1)
    pixels, members = np.flatnonzero(owner), np.empty(len(values), np.float32)
    sums, by_ring = np.full((count, 2, 2), 1e-6), np.full((count, 2 * band + 2, 2), 1e-6)
    for i in pixels:
        sums[owner[i], int(ring[i] <= band), 0] += values[i]
        sums[owner[i], int(ring[i] <= band), 1] += 1
    for turn in range(ROUNDS):
        centres = sums[:, :, 0] / sums[:, :, 1]
        sums[:] = 1e-6
        for i in pixels:
            dark, pale = centres[owner[i], 0], centres[owner[i], 1]
            width = 2 * (dark - pale) ** 2 + 1e-4
            # A Cauchy kernel: like the Gaussian one it bounds the distance 1 - K, and it costs no exponential.
            near_dark, near_pale = width / (width + (values[i] - dark) ** 2), width / (width + (values[i] - pale) ** 2)
            member = 1.0 if ring[i] > 2 * band else (1 - near_pale + 1e-3) / (2 - near_dark - near_pale + 2e-3)
            if turn < ROUNDS - 1:
                for cluster, share in enumerate((member**2 * near_dark, (1 - member) ** 2 * near_pale)):
                    sums[owner[i], cluster, 0] += share * values[i]
                    sums[owner[i], cluster, 1] += share
            else:
                member = 1.0 if values[i] > dark else 0.0 if values[i] < pale else member
                members[i] = EDGE_MEMBERSHIP if dark <= pale else member
                by_ring[owner[i], ring[i], 0] += members[i]
                by_ring[owner[i], ring[i], 1] += 1
    for i in pixels:
        if ring[i] <= 2 * band:
            # A ring is held to be no darker than those within it, or a neighbour's edge would be taken in.
            around = by_ring[owner[i], ring[i], 0] / by_ring[owner[i], ring[i], 1]
            for inner in range(ring[i] + 1, band + 1):
                around = min(around, by_ring[owner[i], inner, 0] / by_ring[owner[i], inner, 1])
            logit[i] += STAIN_WEIGHT * (RING_SHARE * around + (1 - RING_SHARE) * members[i] - EDGE_MEMBERSHIP)
            if logit[i] <= 0:
                owner[i] = 0
