"""Whether the nuclei look as large as the pixel size says.

The same patches are segmented as if the pixel size were half or twice the claimed one. A network finds most nuclear
area, and is surest of it, at the true size, where the nuclei also have a usual area.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Box
from wsiseg.models.architectures import STRIDE
from wsiseg.models.decoding import decode
from wsiseg.segmentation.appearance import spread_boxes, stain_matrix
from wsiseg.segmentation.plan import TISSUE, Survey
from wsiseg.segmentation.tile import Segmenter
from wsiseg.slides.pixel_size import MAX_COARSENESS_MPP
from wsiseg.slides.slide import Slide, View

PATCHES = 8
PATCH_PX = 8 * STRIDE
# A step doubles the pixel size.
STEPS = range(-3, 4)
SURE_CONFIDENCE = 0.5
MIN_NUCLEI = 5
# Areas are in µm², of the nucleus that holds the median pixel of all nuclei.
USUAL_AREA = 36
# How much an area that is nearer to the usual one counts beside the share, and by how much a step has to be better.
AREA_WEIGHT, MIN_GAIN = 0.15, 0.13
# Where next to nothing is found at the claimed size, a distant one has to show this share to be believed.
MIN_DISTANT_SHARE = 0.03
# A size is clearly wrong if one that is two or more steps away finds this many times as much, in this many nuclei.
CLEAR_GAIN, CLEAR_NUCLEI = 2, 10


@dataclass(frozen=True)
class Finding:
    """The `share` of the patches that nuclei cover, weighted by confidence, and the count and area of the sure ones."""

    share: float
    nuclei: int
    area: float

    @property
    def oddness(self) -> float:
        """By how many steps, up to one, the nuclei are larger or smaller than usual."""
        return min(abs(math.log2(self.area / USUAL_AREA)) / 2, 1) if self.nuclei else 1

    def gain_over(self, other: "Finding") -> float:
        more = (self.share - other.share) / max(self.share, other.share, 1e-9)
        return more + AREA_WEIGHT * (other.oddness - self.oddness) if self.nuclei >= MIN_NUCLEI else -1


@dataclass(frozen=True)
class Verdict:
    """The pixel size is probably `factor` times the claimed one."""

    factor: float = 1
    is_clear: bool = False


def checked(slide: Slide, survey: Survey, segmenter: Segmenter) -> Survey:
    """The survey with its `likely_mpp`. A size clearly off by four or more is refused, but never a manifest's."""
    plan, verdict = survey.plan, judge(slide, survey, segmenter)
    if verdict.factor == 1:
        return survey
    likely = plan.mpp[0] * verdict.factor
    if verdict.is_clear and plan.mpp_source != "manifest":
        remedy = "Give the right one " + ("with --mpp or " if plan.mpp_source == "option" else "")
        if likely > MAX_COARSENESS_MPP:
            remedy = "That is too coarse to show nuclei, so scan it at 20x or 40x. Or give the right one "
        raise SlideError(
            f"{slide.name}: the nuclei show that the pixel size is about {likely:.2g} µm/px, not {plan.mpp[0]:.3g}. "
            f"{remedy}in a manifest's mpp column, which is always obeyed."
        )
    return replace(survey, plan=plan.model_copy(update={"likely_mpp": likely}))


def judge(slide: Slide, survey: Survey, segmenter: Segmenter) -> Verdict:
    """Most slides are passed on two small trials, and only doubtful ones take more."""
    patches = _Patches(slide, survey, segmenter)
    if not patches.centres:
        return Verdict()
    find = cache(patches.find)

    def gain(step: int, other: int) -> float:
        """How much better a neighbouring step is, on the same tissue."""
        own, theirs = (PATCH_PX, 2 * PATCH_PX) if other > step else (2 * PATCH_PX, PATCH_PX)
        return find(other, theirs).gain_over(find(step, own))

    def climb(step: int, direction: int) -> int:
        while step + direction in STEPS and gain(step, step + direction) > (MIN_GAIN if abs(step) < 2 else 0):
            step += direction
        return step

    # Half the size costs least to try. If it finds a good part of the nuclei, the claimed size is not too small.
    claimed, halved = find(0, PATCH_PX), find(-1, PATCH_PX // 2)
    has_nuclei = claimed.nuclei >= 2 * MIN_NUCLEI
    may_be_less = not has_nuclei or halved.share > 0.9 * claimed.share or claimed.area > 2 * USUAL_AREA
    may_be_more = not has_nuclei or halved.share < 0.4 * claimed.share or claimed.area < USUAL_AREA / 2
    step = (climb(0, -1) if may_be_less else 0) or (climb(0, 1) if may_be_more else 0)
    if step == 0 and claimed.share < MIN_DISTANT_SHARE / CLEAR_GAIN:
        distant = max(
            STEPS, key=lambda each: find(each, PATCH_PX).share * (find(each, PATCH_PX).nuclei >= CLEAR_NUCLEI)
        )
        found = find(distant, PATCH_PX)
        if (
            abs(distant) >= 2
            and found.nuclei >= CLEAR_NUCLEI
            and found.share > MIN_DISTANT_SHARE
            and found.oddness < 0.6
        ):
            step = distant
    best = find(step, PATCH_PX)
    is_clear = abs(step) >= 2 and best.nuclei >= CLEAR_NUCLEI and best.share > CLEAR_GAIN * claimed.share
    return Verdict(2.0**step, is_clear)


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
