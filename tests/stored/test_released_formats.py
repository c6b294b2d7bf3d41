"""What earlier releases stored, from parts of the sample slide. Their paths start with /study.

`format-1.zip` is a run of wsiseg 0.1.0 with `--roi`. `release-0.2.0.zip` is three runs of 0.2.0: by `m.csv`, which has
regions, true nuclei, a broken slide and an IHC one; again, once `before.svs` was renamed `b.svs`; and `b.svs` alone
with `--refine`, which was refused.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import wsiseg
from tests.support import cli, results_in, rows_of
from wsiseg.results.ledger import read_ledger


def unpack(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(name), folder)
    return folder / "results"


@pytest.fixture
def study(tmp_path):
    results = unpack("release-0.2.0.zip", tmp_path)
    for path in results.glob("*/*.json"):
        path.write_text(path.read_text().replace('"/study/', f'"{tmp_path}/'))
    return results


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def table_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_results_of_0_1_open_whole(tmp_path):
    stored = unpack("format-1.zip", tmp_path)
    [before] = rows_of(stored)
    cli("report", stored)
    cli("export", stored, "-o", tmp_path / "export")
    [result] = results_in(stored)
    assert before.items() <= rows_of(stored)[0].items() and "tumour" in (result.folder / "report.html").read_text()
    areas = result.table()["area_um2"].to_numpy()
    assert len(areas) == 12 and np.allclose(np.bincount(result.mask()[:].ravel())[1:] * 0.25**2, areas)
    assert [row["region"] for row in table_in(tmp_path / f"export/{result.folder.name}.csv")] == ["tumour"] * 12


def test_results_of_0_1_are_kept_when_their_slides_have_moved(run, tmp_path):
    [old] = results_in(unpack("format-1.zip", tmp_path))
    [kept] = run(tmp_path / "slides", roi=tmp_path / "regions")
    assert (kept.folder, kept.summary.status, kept.summary.versions["wsiseg"]) == (old.folder, "done", "0.1.0")
    assert len(rows_of(old.folder.parent)) == 1


def test_reading_results_of_0_2_writes_nothing(study, tmp_path):
    before = snapshot(study)
    rows = read_ledger(study)
    assert [(row.name, row.status, row.summary.nuclei, row.duplicate_of) for row in rows] == [
        ("slides/a.svs", "done", 35, None),
        ("slides/b.svs", "done", 61, None),
        ("slides/before.svs", "done", 61, "slides/b.svs"),
        ("slides/broken.svs", "failed", None, None),
        ("slides/ihc.svs", "done", 41, None),
    ]
    assert "--refine" in rows[1].note.message and rows[0].columns == {"case": "7"}
    a = wsiseg.open_result(rows[0].folder)
    assert len(a.table()) == len(a.nuclei((0, 0, 320, 320))) == a.mask()[:].max() == 35
    assert (a.summary.assay, a.summary.model_version) == ("he", a.summary.settings.model_checksum[:8])
    assert "4 done, 1 failed; 137 nuclei" in cli("status", study)
    for kind in ("csv", "qupath"):
        cli("export", study, "--to", kind, "-o", tmp_path / kind)
        assert len(list((tmp_path / kind).glob("slides_*"))) == 3
    printed = cli("evaluate", tmp_path / "slides/a.svs", "--truth", tmp_path / "truth", "--masks", study, "--json")
    assert json.loads(printed)["images"]["a.svs"]["aji"] == pytest.approx(a.summary.scores["aji"], abs=0.05)
    assert snapshot(study) == before


def test_the_pages_and_tables_of_0_2_are_rebuilt(study):
    [before] = [row for row in rows_of(study) if row["slide"] == "slides/a.svs"]
    (study / "cases.csv").write_text("my own")
    assert "Rebuilt 4 reports" in cli("report", study)
    assert {name for name, value in before.items() if rows_of(study)[0][name] != value} == {"path"}
    cases = {(row["case"], row["region_class"]): row["nuclei"] for row in table_in(study / "cases.csv")}
    assert (cases["7", "all"], cases["8", "all"]) == ("35", "61")
    assert int(cases["7", "Tumor"]) + int(cases["7", "Stroma"]) == 35
    assert [path.read_text() for path in study.glob("set-aside/cases*")] == ["my own"]


def test_the_first_night_after_an_upgrade_redoes_only_what_was_misread(study, tmp_path, run):
    (tmp_path / "slides/broken.svs").unlink()
    manifest = tmp_path / "m.csv"
    manifest.write_text(manifest.read_text().replace("slides/broken.svs,,,8\n", ""))
    old = {row.name: (row.folder / "nuclei.parquet").read_bytes() for row in read_ledger(study) if row.summary.nuclei}

    a, b, ihc = run(manifest)
    assert [each.summary.status for each in (a, b, ihc)] == ["done"] * 3 and a.summary.scores
    assert all((each.folder / "nuclei.parquet").read_bytes() == old[each.summary.slide] for each in (a, b))
    assert (ihc.summary.assay, ihc.summary.format_version) == ("ihc", 2)
    assert [path.read_bytes() for path in study.glob("set-aside/*/nuclei.parquet")] == [old["slides/ihc.svs"]]
    assert not any(row.note for row in read_ledger(study))

    before = {path: time for path, time in snapshot(study).items() if path.name.startswith("nuclei")}
    assert run(manifest) == [a, b, ihc] and before.items() <= snapshot(study).items()
