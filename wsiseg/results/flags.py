"""Quality flags: what a reader should know before trusting a slide's figures."""

from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from wsiseg.geometry import Box

if TYPE_CHECKING:  # Pages explain flags without loading what finds them.
    from wsiseg.results.sums import Figures
    from wsiseg.segmentation.plan import Plan

BLURRED_SHARE = 0.2
PEN_SHARE = 0.002
# Nuclei with little haematoxylin still stand out if they are dark with eosin.
WEAK_HAEMATOXYLIN = 0.2
WEAK_STAINS = 0.4
# A median outside this range is no nucleus's, whatever the network makes of other pixel sizes.
PLAUSIBLE_AREA_UM2 = (10, 130)
MIN_NUCLEI = 30


class Seriousness(IntEnum):
    """A note leaves the figures as they are, a caution may bias them, and a serious flag makes them wrong."""

    NOTE = 0
    CAUTION = 1
    SERIOUS = 2


class Flag(NamedTuple):
    name: str
    cause: str
    remedy: str
    seriousness: Seriousness


# (seriousness, remedy) by name. A flag with no remedy here has it in its own words.
KINDS = {
    "pixel size": (Seriousness.SERIOUS, "If so, give the right one with --mpp or in a manifest's mpp column."),
    "unreadable": (Seriousness.SERIOUS, "The same command tries it again; if the file is damaged, copy it again."),
    "blur": (Seriousness.CAUTION, "Scan the slide again, or choose the sharp part with --roi."),
    "weak stain": (Seriousness.CAUTION, "Look at the outlines; if nuclei are missed, stain and scan the slide again."),
    "not H&E": (Seriousness.CAUTION, "Segment the slide again with --overwrite."),
    "DAB outside nuclei": (Seriousness.CAUTION, "For a marker of membranes or cytoplasm, use --dab-in ring."),
    "pen": (Seriousness.NOTE, "If it hides tissue that matters, clean the slide and scan it again."),
    "not scored": (Seriousness.NOTE, ""),
}


def explain(flags: dict[str, str]) -> list[Flag]:
    """A summary's flags, the most serious first."""
    explained = []
    for name, words in flags.items():
        seriousness, remedy = KINDS.get(name, (Seriousness.CAUTION, ""))
        explained.append(Flag(name, words.removesuffix(remedy).strip(), remedy, seriousness))
    return sorted(explained, key=lambda flag: -flag.seriousness)


def quality_flags(plan: Plan, nuclei: int, figures: Figures, unreadable: list[Box]) -> dict[str, str]:
    """The cause and the remedy of each thing that is amiss, under a short name."""
    causes = {}
    if plan.likely_mpp:
        causes["pixel size"] = (
            f"The nuclei suggest that the pixel size is about {plan.likely_mpp:.2g} µm/px, not {plan.mpp[0]:.3g}."
        )
    elif nuclei >= MIN_NUCLEI:
        area = figures["median_area_um2"] or 0
        if not PLAUSIBLE_AREA_UM2[0] <= area <= PLAUSIBLE_AREA_UM2[1]:
            likely = plan.mpp[0] * (2 if area < PLAUSIBLE_AREA_UM2[0] else 0.5)
            causes["pixel size"] = (
                f"The median nucleus is {area:.0f} µm², so the pixel size may be about {likely:.2g} µm/px, "
                f"not {plan.mpp[0]:.3g}."
            )
    if unreadable:
        lost = sum(box.shape[0] * box.shape[1] for box in unreadable) * plan.mpp[0] * plan.mpp[1] / 1e6
        causes["unreadable"] = f"{lost:.2g} mm² could not be read, and its nuclei are missing."
    if plan.blurred_share > BLURRED_SHARE:
        causes["blur"] = f"About {plan.blurred_share:.0%} of the tissue is out of focus, where nuclei may be missed."
    if plan.is_he and nuclei >= MIN_NUCLEI:
        haematoxylin, eosin = figures["mean_haematoxylin"] or 0, figures["mean_eosin"] or 0
        if haematoxylin < WEAK_HAEMATOXYLIN and haematoxylin + eosin < WEAK_STAINS:
            causes["weak stain"] = "The haematoxylin is weak, so pale nuclei may be missed."
    if plan.pen_mm2 > PEN_SHARE * plan.tissue_mm2:
        causes["pen"] = f"{plan.pen_mm2:.2g} mm² of pen or ink was left out."
    return {name: f"{cause} {KINDS[name][1]}" for name, cause in causes.items()}
