"""Refinement: KFCM moves each nucleus's boundary, with centres fitted to that nucleus, then EBFT closes its gaps."""

import cv2
import numpy as np
from numpy.typing import NDArray

from wsiseg.nuclei.ebft import bridge_and_fill_all
from wsiseg.nuclei.instances import Instances
from wsiseg.nuclei.jit import jit
from wsiseg.nuclei.stain import UNMIX, optical_density

BAND_UM = 1.5
SMOOTHING_UM = 0.4
# How much the stain counts against the field's log-odds, and how far the balance leans towards "nucleus".
STAIN_WEIGHT = 0.3
LEAN = 0.6
ROUNDS = 3


def refine(instances: Instances, rgb: NDArray[np.uint8], matrix: NDArray[np.float32], mpp: float) -> Instances:
    """Move boundaries by up to `BAND_UM`. The surer the field is, the less they move. No label is added or merged."""
    haematoxylin = cv2.transform(optical_density(rgb), UNMIX[:1] @ matrix)
    haematoxylin = np.asarray(cv2.GaussianBlur(haematoxylin, (0, 0), SMOOTHING_UM / mpp), np.float32)
    band = max(round(BAND_UM / mpp), 1)
    inside = (instances.labels > 0).view(np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * band + 1,) * 2)
    core = np.asarray(cv2.erode(inside, disc), np.uint8)
    owners, field = _spread(instances.labels, band), instances.field.copy()
    _recluster(haematoxylin, instances.labels, owners, core, len(instances.confidence), field, STAIN_WEIGHT, LEAN)
    labels = bridge_and_fill_all(owners, mpp)
    np.maximum(field, 0.1, out=field, where=labels != owners)
    return Instances(labels, field, instances.confidence)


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
    labels: NDArray[np.int32],
    owners: NDArray[np.int32],
    core: NDArray[np.uint8],
    count: int,
    field: NDArray[np.float32],
    weight: float,
    lean: float,
) -> None:
    """Two-cluster KFCM within each nucleus's band. Updates `field`, and clears `owners` where that ends negative."""
    values, owner, sure, logit = stain.reshape(-1), owners.reshape(-1), core.reshape(-1), field.reshape(-1)
    given, pixels = labels.reshape(-1), np.flatnonzero(owner)
    sums = np.full((count, 2, 2), 1e-6)
    for i in pixels:
        sums[owner[i], int(given[i] == 0), 0] += values[i]
        sums[owner[i], int(given[i] == 0), 1] += 1
    for turn in range(ROUNDS):
        centres = sums[:, :, 0] / sums[:, :, 1]
        sums[:] = 1e-6
        for i in pixels:
            dark, pale = centres[owner[i], 0], centres[owner[i], 1]
            width = 2 * (dark - pale) ** 2 + 1e-4
            # A Cauchy kernel: like the Gaussian one it bounds the distance 1 - K, and it costs no exponential.
            near_dark, near_pale = width / (width + (values[i] - dark) ** 2), width / (width + (values[i] - pale) ** 2)
            member = 1.0 if sure[i] else (1 - near_pale + 1e-3) / (2 - near_dark - near_pale + 2e-3)
            if turn < ROUNDS - 1:
                for cluster, share in enumerate((member**2 * near_dark, (1 - member) ** 2 * near_pale)):
                    sums[owner[i], cluster, 0] += share * values[i]
                    sums[owner[i], cluster, 1] += share
            elif not sure[i]:
                if dark > pale:
                    member = 1.0 if values[i] > dark else 0.0 if values[i] < pale else member
                    logit[i] += weight * (4 * member - 2 + lean)
                if logit[i] <= 0:
                    owner[i] = 0
