import pytest

from wsiseg.errors import SlideError, UsageError
from wsiseg.results import reviews
from wsiseg.results.provenance import Provenance
from wsiseg.results.summary import Summary


def summary(nuclei=10, area=30.0, checksum="a", tile_size=1024):
    settings = Provenance.model_construct(slide_checksum=checksum, tile_size=tile_size)
    found = Summary(slide="a.svs", path="/a.svs", status="done", nuclei=nuclei, figures={"mean_area_um2": area})
    return found.model_copy(update={"settings": settings})


def test_a_review_holds_for_the_same_nuclei_alone(tmp_path):
    review = reviews.save_review(tmp_path, summary(), "rejected", "Folded", "pathology")
    assert reviews.read_review(tmp_path, summary(tile_size=512)) == review
    assert reviews.earlier_review(tmp_path, summary()) is None
    for other in (summary(nuclei=11), summary(area=30.1), summary(checksum="b")):
        assert reviews.read_review(tmp_path, other) is None
        assert reviews.earlier_review(tmp_path, other) == review


def test_a_review_of_other_nuclei_erases_nothing(tmp_path):
    first = reviews.save_review(tmp_path, summary(), "rejected")
    reviews.save_review(tmp_path, summary(nuclei=11), "accepted")
    reviews.withdraw_review(tmp_path, summary(nuclei=11))
    assert reviews.read_review(tmp_path, summary(nuclei=11)) is None
    assert reviews.read_review(tmp_path, summary()) == first


def test_what_cannot_be_reviewed_or_read_is_said(tmp_path):
    with pytest.raises(UsageError, match="no nuclei to review"):
        reviews.save_review(tmp_path, Summary(slide="a.svs", path="", status="failed"), "accepted")
    reviews.save_review(tmp_path, summary(), "accepted")
    next((tmp_path / reviews.REVIEWS).iterdir()).write_text("{")
    with pytest.raises(SlideError, match="review is damaged"):
        reviews.read_review(tmp_path, summary())
