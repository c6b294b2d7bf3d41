import numpy as np
import pytest

from tests.slides.test_reading import RGB, pixels
from tests.slides.writers import TILE, dataset, dicom_file, jpeg_tiles
from wsiseg import SlideError
from wsiseg.slides.opening import open_slide

FRAMES, DARK = jpeg_tiles(RGB), jpeg_tiles(RGB // 2)


def assert_shows(path, rgb=RGB):
    assert np.abs(pixels(path)[0].astype(int) - rgb).mean() < 3


def test_the_real_ybr_full_series_has_the_pixels_of_its_svs(shared):
    ours, mpp = pixels(shared / "slides/dicom-cmu1-ybrfull/label.dcm")
    assert np.array_equal(ours, pixels(shared / "slides/CMU-1-Small-Region.svs")[0])
    assert mpp == pytest.approx((0.499, 0.499))


@pytest.mark.parametrize("called", ["RGB", "YBR_FULL", "YBR_FULL_422"])
@pytest.mark.parametrize("stored", ["rgb", "ycbcr"])
def test_frames_are_believed_before_the_header(tmp_path, called, stored):
    frames = jpeg_tiles(RGB, colorspace="rgb", outcolorspace=stored)
    assert_shows(dicom_file(tmp_path / "a.dcm", RGB.shape, frames, PhotometricInterpretation=called))


def test_the_middle_plane_of_a_stack_is_read_from_frames_in_fragments(tmp_path):
    assert_shows(dicom_file(tmp_path / "a", RGB.shape, DARK + FRAMES + DARK, fragments=2))


def test_a_level_may_lie_in_two_files_but_not_lack_one(tmp_path):
    path = dicom_file(tmp_path / "b.dcm", RGB.shape, FRAMES[5:], ConcatenationFrameOffsetNumber=5)
    with pytest.raises(SlideError, match="files of its DICOM series are missing"):
        open_slide(path)
    dicom_file(tmp_path / "a.dcm", RGB.shape, FRAMES[:5], ConcatenationFrameOffsetNumber=0)
    dicom_file(tmp_path / "other.dcm", RGB.shape, DARK, SeriesInstanceUID="1.2.4")
    assert_shows(path)


def test_sparse_frames_lie_where_they_say(tmp_path):
    def place(tile):
        row, column = (TILE * each + 1 for each in divmod(tile, 4))
        position = dataset(RowPositionInTotalImagePixelMatrix=row, ColumnPositionInTotalImagePixelMatrix=column)
        return dataset(PlanePositionSlideSequence=[position])

    tiles, expected = range(15, 0, -1), RGB.copy()
    expected[:TILE, :TILE] = 255
    sparse = {"DimensionOrganizationType": "TILED_SPARSE", "PerFrameFunctionalGroupsSequence": [*map(place, tiles)]}
    assert_shows(dicom_file(tmp_path / "a.dcm", RGB.shape, [FRAMES[tile] for tile in tiles], **sparse), expected)


def test_a_file_that_is_cut_short_or_only_a_label_is_refused(tmp_path):
    path = dicom_file(tmp_path / "a.dcm", RGB.shape, FRAMES)
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(SlideError, match="cut short"):
        open_slide(path)
    with pytest.raises(SlideError, match="no whole-slide image"):
        open_slide(dicom_file(path, RGB.shape, FRAMES, ImageType=["ORIGINAL", "PRIMARY", "LABEL", "NONE"]))
