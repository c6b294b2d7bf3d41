import shutil

import numpy as np
import pytest

import wsiseg
from tests.support import assert_same_nuclei, field, rows_of, spoil_tile, write_svs
from wsiseg import UsageError
from wsiseg.models.card import find_model


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name.startswith(("nuclei", "summary", "0")))
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def test_the_same_command_again_does_nothing(run, slide, tiles_segmented):
    [first] = run(slide)
    before = contents(first.folder)
    assert run(slide, workers=3) == [first] and contents(first.folder) == before and tiles_segmented == [0]


def test_a_moved_archive_keeps_its_results(run, slide, tmp_path, tiles_segmented):
    run(slide.parent)
    [result] = run(shutil.move(slide.parent, tmp_path / "moved"))
    assert result.summary.path == str(tmp_path / "moved/a.svs") and tiles_segmented == [0]


@pytest.mark.parametrize("change", [{"model": "kfcm"}, {"stain": "off"}, {"refine": True}, {"tile_size": 128}])
def test_other_settings_need_overwrite(run, slide, change):
    [first] = run(slide)
    before = contents(first.folder)
    [refused] = run(slide, **change)
    assert refused.summary.status == "failed" and "--overwrite" in refused.summary.message
    [row] = rows_of(first.folder.parent)
    assert (row["status"], row["nuclei"]) == ("done", str(first.summary.nuclei)) and "--overwrite" in row["message"]
    assert contents(first.folder) == before and slide.name in (first.folder.parent / "qupath_slides.tsv").read_text()
    (first.folder / "my-notes.txt").touch()
    [replaced] = run(slide, overwrite=True, **change)
    assert replaced.summary.status == "done" and replaced.summary.settings != first.summary.settings
    assert (first.folder / "my-notes.txt").exists()


def test_new_weights_under_an_old_name_are_named_as_the_cause(run, slide, tmp_path):
    run(slide, model=(model := shutil.copy(find_model("compact").path, tmp_path / "ours.safetensors")))
    shutil.copy(find_model("compact-open").path, model)
    assert "other weights of ours.safetensors" in run(slide, model=model)[0].summary.message
    assert run(slide, model="compact")[0].summary.status == "done"


def test_a_partial_slide_retries_only_its_unreadable_tiles(run, tmp_path, tiles_segmented):
    spoil_tile(slide := write_svs(tmp_path / "a.svs", field(1024)[0]), 0)
    [first] = run(slide, tile_size=256)
    assert first.summary.status == "partial" and len(first.table()) > 100
    covered = np.zeros((1024, 1024), bool)
    for box in first.summary.unreadable_px:
        covered[box.within()] = True
    assert covered[:240, :240].all() and covered.mean() < 0.12
    tiles_segmented.clear()
    assert run(slide, tile_size=256)[0].summary.status == "partial" and tiles_segmented == [0]


def test_similar_names_get_distinct_stable_folders(run, tmp_path):
    names = ["a/1.svs", "a_1.svs", "b/1.svs", "x.zarr.svs", "x.zarr.tif"]
    for name in names:
        write_svs(tmp_path / "slides" / name, field(128)[0], note=f"|{name}")
    folders = [result.folder for result in run(tmp_path / "slides")]
    assert len(set(folders)) == len(names) and not any(".zarr" in folder.name for folder in folders)
    other = write_svs(tmp_path / "elsewhere/a_1.svs", field(200)[0])
    assert run(other)[0].folder not in folders and [r.folder for r in run(tmp_path / "slides")] == folders


def test_someone_elses_file_is_never_replaced(run, slide, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(UsageError, match="did not make this file"):
        run(slide, ".")
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_shards_fill_one_folder(run, tmp_path):
    for name in "abc":
        write_svs(tmp_path / f"slides/{name}.svs", field(256)[0], note=f"|{name}")
    assert [len(run(tmp_path / "slides", shard=f"{shard}/2")) for shard in (2, 1)] == [1, 2]
    assert [row["status"] for row in rows_of(tmp_path / "results")] == ["done"] * 3


def test_a_manifest_overrides_the_pixel_size_and_carries_its_columns(run, slide, tmp_path):
    wrong = write_svs(tmp_path / "b.svs", field()[0], mpp=0.5)
    (tmp_path / "m.csv").write_text("slide,mpp,status,note\nslides/a.svs,,new,=1+1\nb.svs,0.25,old,\nlost.svs,,,\n")
    b, lost, a = run(tmp_path / "m.csv")
    assert_same_nuclei(a, b)
    assert (b.summary.mpp_source, b.summary.path, lost.summary.status) == ("manifest", str(wrong), "failed")
    row = rows_of(tmp_path / "results")[-1]
    assert (row["status"], row["manifest_status"], row["note"]) == ("done", "new", "'=1+1")


def test_mpp_serves_only_files_without_a_believable_one(run, slide):
    write_svs(slide.with_name("b.svs"), field()[0], mpp=1000)
    assert "--mpp" in run(slide.parent)[1].summary.message
    a, b = run(slide.parent, mpp=0.25)
    assert_same_nuclei(a, b)
    assert b.summary.mpp_source == "option" and "--mpp was ignored" in run(slide, "other", mpp=0.3)[0].summary.message


def test_a_newer_format_is_not_misread(sample, tmp_path):
    sample.summary.model_copy(update={"format_version": 99}).save(tmp_path / "summary.json")
    with pytest.raises(wsiseg.SlideError, match="newer wsiseg"):
        wsiseg.open_result(tmp_path)
