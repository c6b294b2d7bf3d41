"""Made-up rows of a ledger."""

from datetime import UTC, datetime
from pathlib import Path

from wsiseg.results.journal import Listing
from wsiseg.results.ledger import Row
from wsiseg.results.provenance import Provenance
from wsiseg.results.reviews import Review
from wsiseg.results.summary import ALL, Pool, Summary
from wsiseg.results.sums import Sums

USUAL = {"median_area_um2": 30, "mean_haematoxylin": 0.6, "mean_confidence": 0.8}


def review(verdict, note=""):
    return Review(verdict=verdict, note=note, time=datetime(2026, 1, 2, tzinfo=UTC))


def row(name, nuclei=5000, *, case="", weights="a", positive=None, figures=None, note=None, **facts):
    """A slide with 1 mm² of tissue. With a share that is `positive`, it is IHC."""
    of_row = {key: facts.pop(key) for key in ("review", "duplicate_of") if key in facts}
    sums = Sums(nuclei, 1, {"mean_area_um2": [30 * nuclei, nuclei]})
    if positive is not None:
        sums.grades = [nuclei * (1 - positive), 0, 0, nuclei * positive]
    settings = Provenance(
        slide_checksum=name, model_checksum=weights, stain="slide", refine=False, tile_size=2048, mpp=(0.5, 0.5),
        regions_checksum=None,
    )  # fmt: skip
    usual = {
        "status": "done", "nuclei": nuclei, "columns": {"case": case}, "settings": settings, "model": "compact",
        "model_version": weights, "assay": "he" if positive is None else "ihc", "mpp": 0.5, "mpp_source": "file",
        "figures": sums.figures() | USUAL | (figures or {}), "pools": [Pool(region_class=ALL, sums=sums)],
    }  # fmt: skip
    summary = Summary(slide=name, path=name, **usual | facts)
    return Row(Path(name), summary, Listing(path=Path(name), note=note), **of_row)


def without_results(name, status, message="", case=""):
    summary = Summary(slide=name, path=name, status=status, message=message, columns={"case": case})
    return Row(Path(name), summary, Listing(path=Path(name)))
