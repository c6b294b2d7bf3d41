"""A small batch to export."""

import numpy as np
import shapely

from tests.support import field, write_annotations, write_svs


def run_study(run, folder):
    """(a TMA whose one core has a case of its own, an empty slide)"""
    write_svs(folder / "=a.svs", field()[0])
    write_svs(folder / "blank.svs", np.full((512, 512, 3), 240, np.uint8))
    core = {"objectType": "tmaCore", "name": "A-1", "metadata": {"Case ID": "012"}}
    tumour = {"name": "+x", "classification": {"name": "Tumor"}}
    write_annotations(folder / "a.geojson", (shapely.box(0, 0, 512, 512), tumour), (shapely.box(0, 0, 256, 512), core))
    (folder / "study.csv").write_text("slide,Case,roi\n=a.svs,007,a.geojson\nblank.svs,,\n")
    return run(folder / "study.csv")
