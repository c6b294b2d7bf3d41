"""Quality flags: what a reader should know before trusting a slide's figures."""

from wsiseg.geometry import Box
from wsiseg.results.summary import Figures
from wsiseg.segmentation.plan import Plan

BLURRED_SHARE = 0.2
PEN_SHARE = 0.002
WEAK_HAEMATOXYLIN = 0.3
# A pixel size that is wrong by a factor of two moves a usual median out of this range.
PLAUSIBLE_AREA_UM2 = (12, 110)
MIN_NUCLEI = 30


def quality_flags(plan: Plan, nuclei: int, figures: Figures, unreadable: list[Box]) -> dict[str, str]:
    """A sentence for each thing that is amiss, under a short name."""
    flags = {}
    if unreadable:
        area = sum(box.shape[0] * box.shape[1] for box in unreadable) * plan.mpp[0] * plan.mpp[1] / 1e6
        flags["unreadable"] = (
            f"{area:.2g} mm² could not be read, and its nuclei are missing. The same command tries it again; "
            "if the file is damaged, copy it again and use --overwrite."
        )
    if not plan.is_he:
        flags["not H&E"] = (
            "This does not look like H&E, so it was segmented without stain normalisation. Pale nuclei may be missed."
        )
    if plan.blurred_share > BLURRED_SHARE:
        flags["blur"] = f"About {plan.blurred_share:.0%} of the tissue is out of focus, where nuclei may be missed."
    if plan.pen_mm2 > PEN_SHARE * plan.tissue_mm2:
        flags["pen"] = f"{plan.pen_mm2:.2g} mm² of pen or ink was left out."
    if nuclei >= MIN_NUCLEI:
        if plan.is_he and (figures["mean_haematoxylin"] or 0) < WEAK_HAEMATOXYLIN:
            flags["weak stain"] = "The haematoxylin is weak, so pale nuclei may be missed."
        if not PLAUSIBLE_AREA_UM2[0] <= (area := figures["median_area_um2"] or 0) <= PLAUSIBLE_AREA_UM2[1]:
            flags["pixel size"] = (
                f"The median nucleus is {area:.0f} µm², which is unusual. Check that {plan.mpp[0]:.3g} µm/px is right."
            )
    return flags
