"""Follows docs/study.md to the letter."""

import csv
import re

import pytest
import shapely

from tests.support import ROOT, cli, field, write_annotations, write_svs

pd = pytest.importorskip("pandas")


def test_the_study_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = {}
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/study.md").read_text(), re.DOTALL):
        if language == "csv":
            (tmp_path / "study.csv").write_text(text)
            for number, row in enumerate(csv.DictReader(text.splitlines())):
                write_svs(tmp_path / row["slide"], field(700)[0][90 * number :, :512])
                halves = {"Tumor": shapely.box(0, 0, 300, 512), "Stroma": shapely.box(300, 0, 512, 512)}
                drawn = ((half, {"classification": {"name": name}}) for name, half in halves.items())
                write_annotations(tmp_path / row["roi"], *drawn)
        elif language == "sh":
            cli(*text.split()[1:])
        else:
            exec(text, page)

    tumour = page["tumour"].set_index("case")
    assert tumour["arm"].to_dict() == {"007": "treated", "012": "control"} and list(tumour["slides"]) == [2, 1]
    nuclei = pd.concat(pd.read_csv(path, dtype={"case": str}) for path in (tmp_path / "nuclei").iterdir())
    areas = nuclei[nuclei["region_classes"].str.contains("Tumor")].groupby("case")["area_um2"]
    assert tumour["nuclei"].to_dict() == areas.size().to_dict()
    assert list(tumour["area_cv"]) == pytest.approx(list(areas.std(ddof=0) / areas.mean()), rel=1e-4)
