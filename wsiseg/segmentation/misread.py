"""Which slides release 0.2.0 misread, so that its results for them are not kept."""

from wsiseg.nuclei.stain import BACKGROUND
from wsiseg.segmentation.plan import Survey
from wsiseg.slides.slide import Slide

# It measured stain against a grey of `BACKGROUND`, and took glass that is dimmer or more tinted than this for tissue.
DIMMEST_GLASS = 0.85 * BACKGROUND
MOST_TINT = 20


def misread_by_0_2(slide: Slide, survey: Survey) -> str | None:
    """What it got wrong, to follow the words "it misread"."""
    glass = survey.plan.glass
    if not survey.plan.is_he:
        return "its stain"
    if min(glass) < DIMMEST_GLASS or max(glass) - min(glass) >= MOST_TINT:
        return "its glass"
    if survey.black_canvas is not None:
        return "its black surround"
    return min(slide.corrections, default=None)
