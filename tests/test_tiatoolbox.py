"""`make test-all` runs these in an environment that has the extra."""

import sqlite3

import imagecodecs
import numpy as np
import pytest

from tests.support import field, outlines, scores
from wsiseg.nuclei import stain

pytest.importorskip("tiatoolbox", reason="needs the tiatoolbox extra")


@pytest.mark.skipif(
    not hasattr(sqlite3.Connection, "enable_load_extension"), reason="needs a Python with SQLite extensions"
)
def test_the_annotation_store_loads(sample, tmp_path):
    from tiatoolbox.annotation.storage import SQLiteStore

    sample.to_tiatoolbox(tmp_path / "a.db")
    store, table = SQLiteStore(tmp_path / "a.db"), sample.table()
    assert len(store) == len(table) and store["7"].geometry.equals(outlines(table)[6])
    assert store["7"].properties["area_um2"] == table["area_um2"][6].as_py()
    assert 0 < len(store.query((0, 0, 1000, 1000))) < len(table)
    assert store["7"].properties["slide"] == sample.summary.slide

    sample.export(tmp_path / "cells.db", "tiatoolbox", cell_radius=5)
    cell = SQLiteStore(tmp_path / "cells.db")["7"]
    assert cell.properties["outline"] == outlines(table)[6].wkt and cell.geometry.area > outlines(table)[6].area


def test_a_jp2_slide(run, tmp_path):
    rgb, truth = field()
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(rgb, codecformat="jp2"))
    [result] = run(tmp_path / "a.jp2", mpp=0.25)
    assert result.summary.reader == "tiatoolbox" and scores(truth, result.mask()[:])["f1"] > 0.9


def test_macenko_agrees_with_theirs():
    from tiatoolbox.tools.stainextract import MacenkoExtractor

    rgb = field()[0]
    # Their background is 255, and ours is the paper's 240.
    theirs = MacenkoExtractor().get_stain_matrix((rgb * (255 / stain.BACKGROUND)).clip(0, 255).astype(np.uint8))
    ours = stain.fit_macenko(rgb)
    assert np.degrees(np.arccos((theirs * [ours.haematoxylin, ours.eosin]).sum(1).clip(max=1))).max() < 3
