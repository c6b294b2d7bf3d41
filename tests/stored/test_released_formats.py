"""What earlier releases stored. `format-1.zip` is wsiseg 0.1.0's run with `--roi` on a part of the sample slide."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import cli, results_in, rows_of


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path / "results"


def test_old_results_open_whole(stored, tmp_path):
    before = rows_of(stored)
    cli("report", stored)
    cli("export", stored, "-o", tmp_path / "export")
    [result] = results_in(stored)
    assert rows_of(stored) == before and "tumour" in (result.folder / "report.html").read_text()
    areas = result.table()["area_um2"].to_numpy()
    assert len(areas) == 12 and np.allclose(np.bincount(result.mask()[:].ravel())[1:] * 0.25**2, areas)
    [exported] = (tmp_path / "export").glob("*.csv")
    assert [row["region"] for row in csv.DictReader(exported.read_text().splitlines())] == ["tumour"] * 12


def test_old_results_are_reused_and_a_new_run_gives_the_same_nuclei(stored, run, tmp_path):
    [old] = results_in(stored)
    [reused], [fresh] = (run(tmp_path / "slides", output, roi=tmp_path / "regions") for output in (stored, "fresh"))
    assert reused.folder == old.folder and reused.summary.status == "done"
    assert reused.summary.versions["wsiseg"] == "0.1.0"
    assert np.array_equal(reused.mask()[:], fresh.mask()[:])
