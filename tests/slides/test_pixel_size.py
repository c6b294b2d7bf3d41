import pytest

from wsiseg import SlideError
from wsiseg.slides.pixel_size import pixel_size


def test_a_manifest_beats_the_file_which_beats_the_option():
    assert pixel_size("a", (0.25, 0.26), 0.5, 0.4) == ((0.4, 0.4), "manifest")
    assert pixel_size("a", (0.25, 0.26), 0.5, None) == ((0.25, 0.26), "file")


@pytest.mark.parametrize("claimed", [1000, 1, 25400 / 600, 25400 / 2400])
def test_a_placeholder_yields_to_the_option_and_is_refused_without_it(claimed):
    assert pixel_size("a", (claimed, claimed), 0.5, None) == ((0.5, 0.5), "option")
    with pytest.raises(SlideError, match=r"placeholder\. Give --mpp"):
        pixel_size("a", (claimed, claimed), None, None)


@pytest.mark.parametrize(("claimed", "words"), [(None, "--mpp"), ((0.005, 0.005), "--mpp"), ((29, 29), "too coarse")])
def test_no_usable_size(claimed, words):
    with pytest.raises(SlideError, match=words):
        pixel_size("a", claimed, None, None)
