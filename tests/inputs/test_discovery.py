import pytest

from wsiseg import UsageError
from wsiseg.inputs.discovery import find_slides
from wsiseg.settings import Settings


def names(folder, *files, **settings):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [entry.name for entry in find_slides([folder], Settings(**settings))]


def test_each_slide_is_found_once(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    slides = ["A.SVS", "b/c.ome.tif", "lone.mrxs", "m.mrxs"]
    others = ["._A.SVS", "notes.txt", "m/Data0000.jpg", "results/.wsiseg", "results/x/thumbnail.jpg", "truth/A.png"]
    assert names(tmp_path, *slides, *others, "z.zarr/.zgroup", truth=tmp_path / "truth") == [*slides, "z.zarr"]


def test_a_dicom_series_is_one_slide(shared):
    [entry] = find_slides([shared / "slides/dicom-cmu1-ybrfull"], Settings())
    assert len(entry.files) == 3


def test_no_slides_is_wrong_usage(tmp_path):
    with pytest.raises(UsageError, match="No slides"):
        names(tmp_path, "notes.txt")


@pytest.mark.parametrize("slides", [("a/1.svs", "b/1.svs"), ("1.svs", "1.tiff")])
def test_namesakes_do_not_share_regions(tmp_path, slides):
    names(tmp_path, *slides, "roi/1.geojson")
    assert all(entry.problem and not entry.roi for entry in find_slides([tmp_path], Settings(roi=tmp_path / "roi")))
