"""Filling in what an example's labels lack: outlines for points, and types for outlines.

A model does that, so what is added is model-labelled. Where labels and model plainly disagree, nothing is taught.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from wsiseg.evaluation.classes import type_indices
from wsiseg.evaluation.truth import UNLABELLED, Labels
from wsiseg.models.card import Model
from wsiseg.training.example import Example, renumbered
from wsiseg.training.trials import Proposals, Trial

# A model's type counts for this much of a labelled one.
TAUGHT_TYPE_WEIGHT = 0.3
# A nucleus that the labels lack, and of which the model is this sure, may have been overlooked.
SURE_BESIDE_OUTLINES, SURE_BESIDE_POINTS = 0.7, 0.5
# How far a point may lie outside its nucleus.
POINT_REACH_UM = 1.5
SHARED_UM2 = 14
# For a point that has no nucleus, the model's threshold is lowered by this much. Failing that the point gets a disc.
LENIENCE = 2.0
DISC_UM, UNKNOWN_UM = 2.0, 4.5


def completed(example: Example, types: Sequence[str], teacher: Model | None, device: str, is_whole: bool) -> Example:
    """The example with outlines and `Example.types`. `is_whole` says that its points mark every nucleus."""
    labels, marked, found = example.labels, example.marks.labels, None
    if teacher:
        trial = Trial(example, teacher, device)
        found = trial.proposals(teacher.card)
        if example.is_points:
            decoding = teacher.card.decoding
            lower = decoding.model_copy(update={"threshold": decoding.threshold - LENIENCE})
            faint = trial.proposals(teacher.card.model_copy(update={"decoding": lower})) if is_whole else None
            labels, marked = renumbered(_outlined(example, found, faint), np.arange(1, len(marked) + 1))
        else:
            labels = np.where(_overlooked(labels, found, SURE_BESIDE_OUTLINES), UNLABELLED, labels)
    shares = np.zeros((labels.max(initial=0) + 1, len(types)), np.float32)
    if teacher and found and found.types is not None and teacher.card.types == tuple(types):
        both = (labels > 0) & (found.labels > 0)
        np.add.at(shares, labels[both], found.types[found.labels[both]])
        shares *= TAUGHT_TYPE_WEIGHT / shares.sum(1, keepdims=True).clip(1)
    given = type_indices(example.marks.classes, types)
    is_typed = (given >= 0) & (marked > 0)
    shares[marked[is_typed]] = np.eye(len(types))[given[is_typed]]
    return replace(example, labels=labels, marks=replace(example.marks, labels=marked), types=shares)


def _overlooked(labels: Labels, found: Proposals, least: float) -> NDArray[np.bool_]:
    """The background under and around sure nuclei that hardly touch a labelled one."""
    count = len(found.confidence)
    area, labelled = (np.bincount(each.ravel(), minlength=count) for each in (found.labels, found.labels[labels > 0]))
    is_overlooked = (found.confidence >= least) & (labelled < 0.1 * area)
    is_overlooked[0] = False
    return np.asarray(_grown(is_overlooked[found.labels], 0.5 / found.example.mpp) & (labels == 0))


def _grown(mask: NDArray[np.bool_], pixels: float) -> NDArray[np.bool_]:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(pixels) + 1,) * 2)
    return np.asarray(cv2.dilate(mask.view(np.uint8), disc), bool)


def _outlined(example: Example, found: Proposals, faint: Proposals | None) -> Labels:
    """Point i gets the label i + 1. Without `faint`, nuclei with no point are kept, and points with none are not."""
    xy, mpp = example.marks.xy, example.mpp
    distinct = _distinct(found.labels, xy, mpp)
    labels = _claimed(found.labels, xy, distinct, mpp)
    if faint is None:
        is_other = (labels == 0) & (found.labels > 0) & (found.confidence >= 0.3)[found.labels]
        return np.where(is_other, found.labels + len(xy), labels)

    def missed() -> NDArray[np.intp]:
        areas_um2 = np.bincount(labels.ravel(), minlength=len(xy) + 1)[distinct + 1] * mpp**2
        return distinct[areas_um2 < np.pi * DISC_UM**2 / 2]

    unsure = missed()
    is_free = (labels == 0) | np.isin(labels, unsure + 1)
    is_free &= ~_grown(~is_free, 1 / mpp)
    labels = np.where(is_free, _claimed(faint.labels * is_free, xy, unsure, mpp, UNKNOWN_UM + 1), labels)
    discs, unknown = np.zeros_like(labels), np.zeros_like(labels)
    for index in missed().tolist():
        cv2.circle(discs, xy[index].astype(int).tolist(), round(DISC_UM / mpp), index + 1, -1)
    for index in unsure.tolist():
        cv2.circle(unknown, xy[index].astype(int).tolist(), round(UNKNOWN_UM / mpp), 1, -1)
    labels = np.where(labels > 0, labels, discs)
    is_unknown = (labels == 0) & (unknown > 0) | _overlooked(labels, found, SURE_BESIDE_POINTS) | (example.labels < 0)
    return np.where(is_unknown, UNLABELLED, labels)


def _distinct(proposed: Labels, xy: NDArray[np.float64], mpp: float) -> NDArray[np.intp]:
    """The points, less further ones on a proposal that is too small to hold a nucleus for each."""
    owners = proposed[xy[:, 1].astype(int), xy[:, 0].astype(int)]
    share_um2 = np.bincount(proposed.ravel())[owners] * mpp**2 / np.bincount(owners)[owners]
    is_first = np.isin(np.arange(len(xy)), np.unique(owners, return_index=True)[1])
    return np.flatnonzero(is_first | (owners == 0) | (share_um2 >= SHARED_UM2))


def _claimed(
    proposed: Labels, xy: NDArray[np.float64], chosen: NDArray[np.intp], mpp: float, radius_um: float = np.inf
) -> Labels:
    """Each chosen point takes the proposal that it lies on or beside. Points that share one divide it."""
    labels = np.zeros_like(proposed)
    rows, columns = np.nonzero(proposed)
    if not len(rows) or not len(chosen):
        return labels
    pixels, owners = np.c_[columns, rows] + 0.5, proposed[rows, columns]
    distances, nearest = KDTree(pixels, balanced_tree=False).query(xy[chosen])
    is_near = distances * mpp <= POINT_REACH_UM
    if not is_near.any():
        return labels
    # A third coordinate keeps each proposal's pixels and points far from all others.
    apart = 4.0 * max(proposed.shape)
    points = np.c_[xy[chosen[is_near]], owners[nearest[is_near]] * apart]
    distances, claimant = KDTree(points).query(np.c_[pixels, owners * apart])
    is_taken = distances < min(apart, radius_um / mpp)
    labels[rows[is_taken], columns[is_taken]] = chosen[is_near][claimant[is_taken]] + 1
    return labels
