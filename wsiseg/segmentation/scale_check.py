"""Whether the nuclei look as large as the pixel size says.

A network finds nuclei well from half to twice the size that it knows, and hardly beyond. So the same patches are
segmented as if the pixel size were some multiples of the claimed one. The true one lies in the middle of those that
work, and gives nuclei of a usual area.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Box
from wsiseg.models.architectures import STRIDE
from wsiseg.segmentation.appearance import spread_boxes, stain_matrix
from wsiseg.segmentation.plan import TISSUE, Survey
from wsiseg.segmentation.tile import Segmenter, decode
from wsiseg.slides.pixel_size import MAX_COARSENESS_MPP
from wsiseg.slides.slide import Slide, View

PATCHES = 8
PATCH_PX = 8 * STRIDE
# A step doubles the pixel size.
STEPS = range(-3, 4)
SURE_CONFIDENCE = 0.5
MIN_NUCLEI = 8
# Areas are in µm², of the nucleus that holds the median pixel of all nuclei.
USUAL_AREA = 36
PLAINLY_USUAL_AREAS = (25, 52)
# By how many steps the nuclei have to look off.
MIN_OFFSET = 0.6
# A size is clearly wrong if one that is two or more steps away finds this many times as much, in this many nuclei.
CLEAR_GAIN, CLEAR_NUCLEI = 2, 12


@dataclass(frozen=True)
class Finding:
    """The `share` of the patches that nuclei cover, weighted by confidence, and the count and area of the sure ones."""

    share: float
    nuclei: int
    area: float


@dataclass(frozen=True)
class Verdict:
    """The pixel size is probably `factor` times the claimed one."""

    factor: float = 1
    is_clear: bool = False


def checked(slide: Slide, survey: Survey, segmenter: Segmenter) -> Survey:
    """The survey with its `likely_mpp`. A size that is clearly off by four or more is refused, but a manifest's never."""
    plan, verdict = survey.plan, judge(slide, survey, segmenter)
    if verdict.factor == 1:
        return survey
    likely = plan.mpp[0] * verdict.factor
    if verdict.is_clear and plan.mpp_source != "manifest":
        source = "--mpp" if plan.mpp_source == "option" else "the file"
        remedy = "Give the right one with --mpp" if plan.mpp_source == "option" else "Give the right one"
        if likely > MAX_COARSENESS_MPP:
            remedy = "That is too coarse to show nuclei, so scan it at 20x or 40x. Or give the right size"
        raise SlideError(
            f"{slide.name}: the nuclei show that the pixel size is about {likely:.2g} µm/px, and not the "
            f"{plan.mpp[0]:.3g} that {source} says. {remedy}{', or' * remedy.endswith('mpp')} in a manifest's mpp "
            "column, which is always obeyed."
        )
    return replace(survey, plan=plan.model_copy(update={"likely_mpp": likely}))


def judge(slide: Slide, survey: Survey, segmenter: Segmenter) -> Verdict:
    """Most slides are passed on two small trials, and only doubtful ones take more."""
    patches = _Patches(slide, survey, segmenter)
    if not patches.centres:
        return Verdict()
    find = cache(patches.find)

    def offset(step: int) -> float:
        """By how many steps the truth seems to lie above one, from the same tissue at it and at its neighbours."""
        below, at, above = find(step - 1, PATCH_PX // 2), find(step, PATCH_PX), find(step + 1, 2 * PATCH_PX)
        if at.nuclei < MIN_NUCLEI and max(below.nuclei, above.nuclei) < MIN_NUCLEI:
            return math.inf
        by_share = (above.share - below.share) / max(below.share, at.share, above.share)
        best, best_step = max(
            (below, -1), (at, 0), (above, 1), key=lambda each: each[0].share * (1.2 - abs(each[1]) / 5)
        )
        by_area = best_step + math.log2(USUAL_AREA / best.area) / 2 if best.nuclei else by_share
        return (by_share + by_area) / 2

    claimed = find(0, PATCH_PX)
    is_usual = claimed.nuclei >= MIN_NUCLEI and PLAINLY_USUAL_AREAS[0] < claimed.area < PLAINLY_USUAL_AREAS[1]
    if is_usual and find(-1, PATCH_PX // 2).share < claimed.share or abs(offset(0)) < MIN_OFFSET:
        return Verdict()
    step = max(STEPS, key=lambda each: find(each, PATCH_PX).share * min(find(each, PATCH_PX).nuclei / MIN_NUCLEI, 1))
    if MIN_OFFSET <= abs(offset(step)) < math.inf:
        step += 1 if offset(step) > 0 else -1
    best = find(step, PATCH_PX)
    if step == 0 or best.nuclei < MIN_NUCLEI or abs(offset(step)) >= abs(offset(0)):
        return Verdict()
    is_clear = abs(step) >= 2 and best.nuclei >= CLEAR_NUCLEI and best.share > CLEAR_GAIN * claimed.share
    return Verdict(2.0**step, is_clear and abs(offset(step)) < MIN_OFFSET)


class _Patches:
    """Places in the tissue, which can be segmented at any step. `centres` are in level-0 pixels."""

    def __init__(self, slide: Slide, survey: Survey, segmenter: Segmenter) -> None:
        self._slide, self._survey, self._segmenter = slide, survey, segmenter
        view, thumbnail = self._view(0), survey.plan.thumbnail_scale
        to_thumbnail = view.scale[0] / thumbnail[0], view.scale[1] / thumbnail[1]
        boxes = spread_boxes(survey.cover == TISSUE, view.canvas, to_thumbnail, PATCH_PX, 2 * PATCHES)

        def promise(box: Box) -> float:
            """Nuclei show as contrast in red."""
            return float(cv2.meanStdDev(survey.read(slide, box, [], view.scale))[1][0, 0] * math.prod(box.shape))

        best = sorted(boxes, key=promise, reverse=True)[:PATCHES]
        self.centres = [((b.left + b.right) / 2 * view.scale[0], (b.top + b.bottom) / 2 * view.scale[1]) for b in best]

    def _view(self, step: int) -> View:
        wanted, mpp = self._segmenter.card.mpp / 2.0**step, self._survey.plan.mpp
        return View(self._slide, (wanted / mpp[0], wanted / mpp[1]))

    def _boxes(self, view: View, side: int) -> list[Box]:
        """Squares about the centres, moved into the slide, less those that would show much the same again."""
        boxes: list[Box] = []
        for x, y in self.centres:
            left = max(min(round(x / view.scale[0] - side / 2), view.canvas.right - side), 0)
            top = max(min(round(y / view.scale[1] - side / 2), view.canvas.bottom - side), 0)
            box = Box(left, top, left + side, top + side)
            if all(math.prod((box & other).shape) <= side**2 / 2 for other in boxes):
                boxes.append(box)
        return boxes

    def find(self, step: int, side: int) -> Finding:
        """Segment squares of `side` pixels as if the pixel size were `2 ** step` times the claimed one."""
        plan, card, view = self._survey.plan, self._segmenter.card, self._view(step)
        boxes = self._boxes(view, side)
        rgb = np.vstack([self._survey.read(self._slide, box, [], view.scale) for box in boxes])
        assert self._segmenter.engine is not None
        found = decode(self._segmenter.engine(rgb, stain_matrix(plan.assay, plan.stain), not plan.is_he), card)
        pixels, confidence = (
            np.bincount(found.labels.ravel(), minlength=len(found.confidence))[1:],
            found.confidence[1:],
        )
        share = float(pixels @ confidence**2) / sum(math.prod((box & view.canvas).shape) for box in boxes)
        sure = np.sort(pixels[confidence > SURE_CONFIDENCE])
        median = sure[np.searchsorted(np.cumsum(sure), sure.sum() / 2)] if len(sure) else 0
        return Finding(share, len(sure), float(median * card.mpp**2))
