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
MIN_NUCLEI, MIN_SHARE = 9, 0.01
# Areas are in µm², of the nucleus that holds the median pixel of all nuclei.
USUAL_AREA = 39
# How much an area that is nearer to the usual one counts beside the share, and by how much a step has to be better.
AREA_WEIGHT = 0.25
MIN_GAIN_UP, MIN_GAIN_DOWN = 0.14, 0.17
# A size is clearly wrong if one that is two or more steps away finds this many times as much, and enough of it.
CLEAR_GAIN, CLEAR_NUCLEI, CLEAR_SHARE = 3, 10, 0.02
# With no step towards it, it has to find more, as fibres and granules pass for nuclei when they are much enlarged.
DISTANT_SHARE, DISTANT_GAIN = 0.05, 8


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

    def gain_over(self, other: Finding) -> float:
        more = (self.share - other.share) / max(self.share, other.share, 1e-9)
        return (
            more + AREA_WEIGHT * (other.oddness - self.oddness)
            if self.nuclei >= MIN_NUCLEI and self.share > MIN_SHARE
            else -1
        )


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

    def climb(direction: int) -> int:
        step, needed = 0, MIN_GAIN_UP if direction > 0 else MIN_GAIN_DOWN
        while (further := step + direction) in STEPS:
            # Once the claimed size is plainly lost, any gain gives a likelier one.
            if gain(step, further) <= (0 if step and is_convincing(further) else needed):
                break
            step = further
        return step

    def is_convincing(step: int) -> bool:
        found = find(step, PATCH_PX)
        is_plenty = found.nuclei >= CLEAR_NUCLEI and found.share > CLEAR_GAIN * claimed.share
        return abs(step) >= 2 and is_plenty and found.share > CLEAR_SHARE

    # Half the size costs least to try, and with the nuclei's area it rules out most errors.
    claimed, halved = find(0, PATCH_PX), find(-1, PATCH_PX // 2)
    is_poor = claimed.nuclei < CLEAR_NUCLEI
    may_be_less = is_poor or claimed.area > 1.5 * USUAL_AREA or halved.share > 1.2 * claimed.share
    may_be_more = is_poor or claimed.area < USUAL_AREA / 1.7 or halved.share < 0.4 * claimed.share
    step = (climb(-1) if may_be_less else 0) or (climb(1) if may_be_more else 0)
    if step == 0 and claimed.share < DISTANT_SHARE / DISTANT_GAIN:  # Far from the truth there is no slope to climb.
        distant = max(STEPS, key=lambda each: is_convincing(each) * find(each, PATCH_PX).share)
        found = find(distant, PATCH_PX)
        step = distant if is_convincing(distant) and found.share > DISTANT_SHARE and found.oddness < 0.6 else 0
    return Verdict(2.0**step, is_convincing(step))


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
