"""Ordinary evenings at a core."""

import dataclasses
import shutil

import pytest
import shapely
from PIL import Image

import wsiseg
from tests.support import assert_same_nuclei, cli, field, results_in, rows_of, write_annotations, write_svs
from wsiseg.batch import runner, steps
from wsiseg.models.architectures import ARCHITECTURES
from wsiseg.models.card import find_model
from wsiseg.report.overview import refresh
from wsiseg.results import locks, publishing
from wsiseg.results.ledger import read_ledger
from wsiseg.results.reviews import save_review


def scan(path, number=0):
    """Each number gives other nuclei."""
    return write_svs(path, field(512)[0][: 160 + 60 * number, :256])


def listed(results, *columns):
    return [tuple(row[name] for name in ("slide", "status", *columns)) for row in rows_of(results)]


@pytest.fixture
def slides(tmp_path):
    return scan(tmp_path / "slides/a.svs").parent


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def test_a_renamed_slide_keeps_its_row_its_columns_and_its_review(run, slides, results, tmp_path, tiles_segmented):
    (tmp_path / "m.csv").write_text("slide,case\nslides/a.svs,17\n")
    [first] = run(tmp_path / "m.csv")
    save_review(first.folder, first.summary, "accepted")
    (slides / "2024").mkdir()
    (slides / "a.svs").rename(slides / "2024/liver.svs")
    [moved] = run(slides)
    assert listed(results, "case", "review") == [("2024/liver.svs", "done", "17", "accepted")]
    assert moved.folder == first.folder and tiles_segmented == [0]
    assert "liver.svs" in (moved.folder / "report.html").read_text()
    assert list(results.glob("*_svs-*")) == [moved.folder]


def test_copies_share_one_result_and_count_once(run, slides, results, tiles_segmented):
    for name in ("b.svs", "c.svs"):
        shutil.copy(slides / "a.svs", slides / name)
    found = run(slides)
    assert [each.summary.slide for each in found] == ["a.svs", "b.svs", "c.svs"] and tiles_segmented == [0]
    assert sum(not duplicate for *_, duplicate in listed(results, "duplicate_of")) == 1
    assert len(list(results.glob("*/summary.json"))) == 1
    assert f"3 done; {found[0].summary.nuclei} nuclei" in cli("status", results)


@pytest.mark.parametrize("column", ["roi", "truth", "mpp", "assay"])
def test_copies_with_their_own_regions_or_settings_are_separate(run, slides, results, tmp_path, column):
    shutil.copy(slides / "a.svs", slides / "b.svs")
    write_annotations(tmp_path / "roi.geojson", (shapely.box(0, 0, 128, 160), {"name": "left"}))
    Image.fromarray(field(512)[1][:160, :256].astype("u2")).save(tmp_path / "truth.png")
    cell = {"roi": "roi.geojson", "truth": "truth.png", "mpp": "0.27", "assay": "IHC"}[column]
    (tmp_path / "m.csv").write_text(f"slide,{column}\nslides/a.svs,\nslides/b.svs,{cell}\n")
    [plain, _] = run(slides)
    for _ in range(2):
        a, b = run(tmp_path / "m.csv")
        assert a.folder != b.folder and listed(results, "duplicate_of")[0][1:] == ("done", "")
        assert [row.counts for row in read_ledger(results)] == [True, True]
        assert (a.summary.nuclei, a.summary.scores, a.summary.regions) == (plain.summary.nuclei, {}, [])
        own = b.summary
        assert {"roi": own.regions, "truth": own.scores, "mpp": own.mpp == 0.27, "assay": own.assay == "ihc"}[column]


def test_an_unmounted_share_leaves_the_results_listed(run, slides, results, tmp_path):
    (tmp_path / "m.csv").write_text("slide\nslides/a.svs\n")
    [first] = run(tmp_path / "m.csv")
    slides.rename(tmp_path / "away")
    assert run(tmp_path / "m.csv")[0].summary.status == "failed"
    [(_, status, nuclei, message)] = listed(results, "nuclei", "message")
    assert (status, nuclei) == ("done", str(first.summary.nuclei)) and "no such file" in message
    (tmp_path / "away").rename(slides)
    run(tmp_path / "m.csv")
    assert listed(results, "message") == [("slides/a.svs", "done", first.summary.message)]


def test_a_namesake_on_another_disk_is_another_row_until_one_is_forgotten(run, results, tmp_path):
    [first] = run(scan(tmp_path / "disk1/1.svs"))
    table = first.table()
    shutil.rmtree(tmp_path / "disk1")
    [second] = run(scan(tmp_path / "disk2/1.svs", 1), overwrite=True)
    assert [result.summary.nuclei for result in results_in(results)] == [len(table), len(second.table())]
    assert len({line.split("\t")[3] for line in (results / "qupath_slides.tsv").read_text().splitlines()}) == 2
    printed = cli("status", results)
    assert "did not see" in printed and "disk1" in printed and "disk2" not in printed

    assert "Give a path" in cli("forget", results, "1.svs", status=2)
    cli("forget", results, "--unseen")
    [aside] = (results / "set-aside").iterdir()
    assert results_in(results) == [second] and wsiseg.open_result(aside).table() == table


def test_a_half_copied_file_is_done_once_it_is_whole(run, slides, results):
    whole = (slides / "a.svs").read_bytes()
    (slides / "a.svs").write_bytes(whole[:-3000] + bytes(3000))
    assert run(slides)[0].summary.status != "failed"
    (slides / "a.svs").write_bytes(whole)
    assert_same_nuclei(run(slides)[0], run(slides, "fresh")[0])
    assert listed(results) == [("a.svs", "done")]


def test_a_rescan_waits_its_turn_and_then_takes_over_the_row(run, slides, results):
    [first] = run(slides)
    table = first.table()
    assert run(slides, min_age_minutes=5) == [first]
    scan(slides / "a.svs", 1)
    assert run(slides, min_age_minutes=5) == [] and listed(results) == [("a.svs", "pending")]
    [second] = run(slides)
    [aside] = (results / "set-aside").iterdir()
    assert listed(results, "nuclei") == [("a.svs", "done", str(len(second.table())))]
    assert wsiseg.open_result(aside).table() == table != second.table()


def test_files_that_swap_names_are_not_segmented_again(run, slides, results, tiles_segmented):
    scan(slides / "b.svs", 1)
    counts = [result.summary.nuclei for result in run(slides)]
    for old, new in ("ac", "ba", "cb"):
        (slides / f"{old}.svs").rename(slides / f"{new}.svs")
    run(slides)
    found = [(result.summary.slide, len(result.table())) for result in results_in(results)]
    assert found == [("a.svs", counts[1]), ("b.svs", counts[0])] and len(tiles_segmented) == 2


@pytest.mark.parametrize("name", ["nuclei.parquet", "nuclei.geojson.zip", "nuclei.ome.zarr/0/.zarray", "report.json"])
def test_a_damaged_output_is_made_again(run, slides, name, tiles_segmented):
    [first] = run(slides)
    whole = (first.folder / name).read_bytes()
    (first.folder / name).write_bytes(whole[: len(whole) // 2 - 1].rstrip(b"}"))
    assert run(slides)[0].summary.status == "done" and publishing.damaged_file(first.folder) is None
    assert len(tiles_segmented) == (1 if "geojson" in name else 2)


def during_the_first_tile(monkeypatch, act):
    segment_tile, acts = steps.segment_tile, [act]

    def meddling(slide, *rest):
        found = segment_tile(slide, *rest)
        if acts and slide.name == "a.svs":
            acts.pop()()
        return found

    monkeypatch.setattr(steps, "segment_tile", meddling)


def test_a_folder_that_is_moved_during_a_run_costs_only_its_slides(run, results, tmp_path, monkeypatch):
    scan(tmp_path / "slides/one/a.svs"), scan(tmp_path / "slides/two/b.svs", 1)
    during_the_first_tile(monkeypatch, lambda: (tmp_path / "slides/one").rename(tmp_path / "slides/three"))
    moved, other = (result.summary for result in run(tmp_path / "slides"))
    assert (moved.status, other.status) == ("failed", "done") and "moved" in moved.message
    run(tmp_path / "slides")
    assert listed(results) == [("three/a.svs", "done"), ("two/b.svs", "done")]


def test_a_slide_that_changes_while_it_is_read_publishes_nothing(run, slides, results, monkeypatch):
    during_the_first_tile(monkeypatch, lambda: scan(slides.parent / "new.svs", 1).replace(slides / "a.svs"))
    assert "changed while it was being read" in run(slides)[0].summary.message
    assert not list(results.glob("*/nuclei*"))
    assert_same_nuclei(run(slides)[0], run(slides, "fresh")[0])


def test_rows_that_stood_for_a_fault_go_when_it_is_put_right(run, slides, results, tmp_path):
    (slides / "share").symlink_to(tmp_path / "mounted")
    (slides / "junk.svs").touch()
    run(slides)
    assert listed(results) == [("a.svs", "done"), ("junk.svs", "failed"), ("share", "failed")]
    scan(tmp_path / "mounted/b.svs", 1), (slides / "junk.svs").unlink()
    run(slides)
    assert listed(results) == [("a.svs", "done"), ("share/b.svs", "done")]


@pytest.mark.parametrize("news", ["weights", "default"])
def test_an_upgrade_keeps_finished_slides_until_overwrite(run, slides, results, monkeypatch, tiles_segmented, news):
    [old] = run(slides)
    if news == "weights":
        newer = dataclasses.replace(find_model("compact-open"), source="compact")
        for module in ("runner", "worker_state"):
            monkeypatch.setattr(f"wsiseg.batch.{module}.find_model", lambda _: newer)
    else:
        card = find_model("compact").card
        monkeypatch.setitem(ARCHITECTURES, card.architecture, dataclasses.replace(card.needs, tile_size=1536))
    scan(slides / "b.svs", 1)
    kept, new = run(slides)
    assert kept == old and new.summary.status == "done" and len(tiles_segmented) == 2
    assert len({row.pool for row in read_ledger(results)}) == 2
    assert len({version for *_, version in listed(results, "model_version")}) == (2 if news == "weights" else 1)
    assert "--refine" in run(slides, refine=True)[0].summary.message
    run(slides, overwrite=True)
    assert len({row.pool for row in read_ledger(results)}) == 1 and len(tiles_segmented) == 3


def test_a_kill_while_results_are_set_aside_loses_none_of_them(run, slides, results, monkeypatch):
    table = run(slides)[0].table()
    scan(slides / "a.svs", 1)
    move, moves = shutil.move, iter([True, True])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(shutil, "move", lambda *paths: move(*paths) if next(moves, False) else exit())
        run(slides)
    assert listed(results) == [("a.svs", "pending")] and run(slides)[0].summary.status == "done"
    [aside] = (results / "set-aside").iterdir()
    assert wsiseg.open_result(aside).table() == table and publishing.damaged_file(aside) is None


@pytest.mark.parametrize("journal", [b"", b'heading\n{"path": "/torn', bytes(300)])
def test_a_damaged_journal_hides_nothing(run, slides, results, tiles_segmented, journal):
    [first] = run(slides)
    (results / ".journal").write_bytes(journal)
    assert [row.summary for row in refresh(results)] == [first.summary]
    assert run(slides) == [first] and listed(results) == [("a.svs", "done")] and tiles_segmented == [0]


def test_a_run_that_waits_for_a_lock_says_so(run, slides, monkeypatch):
    [first] = run(slides)
    lock = locks.FileLock(first.folder / locks.LOCK)
    lock.acquire()
    said = []
    monkeypatch.setattr(runner, "PATIENCE_S", 0)
    monkeypatch.setattr(locks.log, "warning", lambda text, *values: (said.append(text % values), lock.release()))
    assert run(slides) == [first] and f"delete {first.folder / locks.LOCK}" in said[0]


def test_a_dry_run_knows_moved_slides_and_writes_nothing(run, slides, results):
    run(slides)
    (slides / "a.svs").rename(slides / "b.svs"), scan(slides / "c.svs", 1)
    before = {path: path.stat().st_mtime_ns for path in results.rglob("*")}
    assert "1 ready, 1 done, 0 refused" in cli("run", slides, "-o", results, "--dry-run", "--workers", 1)
    assert before == {path: path.stat().st_mtime_ns for path in results.rglob("*")}


def test_the_qupath_project_gets_the_pixel_size_that_was_used_and_the_assay(run, results, tmp_path):
    run(write_svs(tmp_path / "a.svs", field(256)[0], mpp=1000), mpp=0.26, assay="ihc")
    assert (results / "qupath_slides.tsv").read_text().split()[3:] == ["a.svs", "ihc", "0.26", "0.26"]
