from pathlib import Path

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


def test_slides_in_a_folder_that_also_holds_results_are_found(tmp_path):
    ours = [".wsiseg", "wsiseg.log", "a_svs-1/.wsiseg", "a_svs-1/thumbnail.jpg", "set-aside/a_svs-1-2/.wsiseg"]
    ours += ["set-aside/a_svs-1-2/cover.png", "qupath-project/project.qpproj", "qupath-project/data/1/thumbnail.jpg"]
    slides = ["2023/a.svs", "2023/may/b.svs"]
    assert names(tmp_path, *slides, *(f"2023/{name}" for name in [*ours, ".zgroup"])) == slides


def test_what_may_hide_slides_is_an_entry_that_fails(tmp_path, monkeypatch):
    names(tmp_path, "a.svs", "lost+found/x.svs", "private/x.svs")
    (tmp_path / "share").symlink_to(tmp_path / "unmounted")
    (tmp_path / "notes.txt").symlink_to(tmp_path / "gone.txt")
    iterdir = Path.iterdir

    def guarded(folder):  # File modes would not stop root.
        if folder.name in ("lost+found", "private"):
            raise PermissionError(13, "Permission denied")
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", guarded)
    a, private, share = find_slides([tmp_path], Settings())
    assert not a.problem and "permissions" in private.problem and "unmounted" in share.problem
