import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from tests.made_up import TYPES, random_nuclei, write_result
from wsiseg.geometry import Box
from wsiseg.measurements.registry import COLUMNS
from wsiseg.results import cases
from wsiseg.results.ledger import read_ledger
from wsiseg.results.reviews import Review
from wsiseg.results.sums import Sums, type_figure
from wsiseg.slides.annotations import Annotation

CANVAS = Box(0, 0, 640, 640)
MM2_PER_PX = 0.25e-6


def plainly(nuclei, mm2):
    """The figures of a data frame of nuclei."""
    figures = {"nuclei": len(nuclei), "tissue_mm2": mm2, "nuclei_per_mm2": len(nuclei) / mm2}
    for prefix, own in [("", nuclei), *((f"{name}_", nuclei[nuclei.cell_type == name]) for name in TYPES)]:
        for column in COLUMNS.values():
            if column.mean and (column.by_type or not prefix):
                figures[prefix + column.mean] = own[column.name].mean()
        figures[f"{prefix}area_cv"] = own.area_um2.std(ddof=0) / own.area_um2.mean() if len(own) > 1 else np.nan
        if prefix:
            figures[f"{prefix}percent"] = 100 * len(own) / len(nuclei) if len(nuclei) else np.nan
            figures[f"{prefix}per_mm2"] = len(own) / mm2
    grade = pd.cut(nuclei.dab_mean, [-np.inf, 0.2, 0.4, 0.6, np.inf], labels=False, right=False)
    figures["positive_percent"], figures["h_score"] = 100 * (grade > 0).mean(), 100 * grade.mean()
    figures["positive_percent_epithelial"] = 100 * (grade[nuclei.cell_type == "epithelial"] > 0).mean()
    return pytest.approx(figures, rel=1e-4, nan_ok=True)


def agrees(line, expected):
    return {name: line.get(name, line.get(f"'{name}")) for name in expected.expected} == expected


def tables_of(results, rows=None):
    rows = rows or read_ledger(results)
    cases.write_cases(results / "cases.csv", cases.pool_cases(rows))
    cases.write_regions(results / "regions.csv", rows)
    return [pd.read_csv(results / name, dtype={"case": str}) for name in ("cases.csv", "regions.csv")]


def write_slide(folder, rng, regions=(), count=150, **options):
    nuclei = random_nuclei(rng, count, CANVAS, assay=options.get("assay", "ihc"))
    if regions:
        held = shapely.intersects_xy(
            shapely.union_all([each.polygon for each in regions]), nuclei["x_px"], nuclei["y_px"]
        )
        nuclei = nuclei.filter(held)
    summary = write_result(folder, [nuclei.slice(0, 40), nuclei.slice(40)], CANVAS, regions, **options)
    return summary, pd.read_parquet(folder / "nuclei.parquet")


def within(nuclei, polygon):
    return nuclei[shapely.intersects_xy(polygon, nuclei.x_px, nuclei.y_px)]


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_every_pooled_figure_is_what_pandas_gives(tmp_path_factory, seed):
    rng, results, slides, pooled = np.random.default_rng(seed), tmp_path_factory.mktemp("results"), {}, {}
    for name, case in enumerate(["007", "007", "7"]):
        discs = shapely.buffer(shapely.points(rng.uniform(200, 440, (4, 2))), rng.uniform(20, 200, 4))
        regions = [Annotation(disc, f"r{k}", str(rng.choice(["Tumor", "Stroma", ""]))) for k, disc in enumerate(discs)]
        _, nuclei = write_slide(results / f"s{name}", rng, regions, columns={"Case": case})
        slides[f"s{name}"] = nuclei, {region.name: region for region in regions}
        for kind in {"all", *(region.kind for region in regions)} - {""}:
            area = shapely.union_all([region.polygon for region in regions if kind in ("all", region.kind)])
            pooled.setdefault((case, kind), []).append((within(nuclei, area), area.area * MM2_PER_PX))
            assert kind == "all" or nuclei.region_classes.map(list).map(
                lambda own, kind=kind: own.count(kind)
            ).sum() == len(within(nuclei, area))

    by_case, by_region = tables_of(results)
    assert sorted(zip(by_case.case, by_case.region_class, strict=True)) == sorted(pooled) and len(by_region) == 12
    for _, line in by_case.iterrows():
        frames, areas = zip(*pooled[line.case, line.region_class], strict=True)
        assert agrees(line, plainly(pd.concat(frames, ignore_index=True), sum(areas))) and line.slides == len(frames)
    for _, line in by_region.iterrows():
        nuclei, regions = slides[line.slide]
        own = within(nuclei, regions[line.region].polygon)
        assert agrees(line, plainly(own, regions[line.region].polygon.area * MM2_PER_PX))
        assert nuclei.explode("regions").query("regions == @line.region").id.tolist() == own.id.tolist()
        assert (nuclei.region == nuclei.regions.str[0]).all()


def test_tma_cores_are_pooled_by_their_case(tmp_path):
    def core(name, left, case, **facts):
        polygon = shapely.Polygon() if facts else shapely.box(left, 0, left + 150, 600)
        return Annotation(polygon, name, role="core", metadata={"Case ID": case, "nuclei": "=many"}, **facts)

    tumour = Annotation(shapely.box(50, 0, 400, 300), "T", "Tumor")
    regions = [core("A-1", 0, "007"), core("A-2", 150.2, "007"), core("A-3", 300.4, ""), tumour]
    _, nuclei = write_slide(
        tmp_path / "tma", np.random.default_rng(0), [*regions, core("A-4", 0, "007", is_missing=True)]
    )
    by_case, by_region = tables_of(tmp_path)
    lines = by_case.set_index(["case", "region_class"])
    both = regions[0].polygon | regions[1].polygon
    for key, area in {
        ("007", "all"): both,
        ("007", "Tumor"): both & tumour.polygon,
        ("tma A-3", "all"): regions[2].polygon,
    }.items():
        assert agrees(lines.loc[key], plainly(within(nuclei, area), area.area * MM2_PER_PX))
    assert lines.missing_cores["007", "all"] == 1 and lines.nuclei[:, "all"].sum() == len(nuclei)
    missing = by_region.iloc[-1]
    assert (missing.region, missing.case, missing.missing, missing.core_nuclei) == ("A-4", "007", True, "'=many")
    assert missing[["nuclei", "tissue_mm2", "positive_percent"]].isna().all()


def test_what_is_left_out_is_counted_and_what_differs_is_kept_apart(tmp_path):
    rng, case = np.random.default_rng(0), {"case": "=A1", "marker": "Ki-67"}
    for name in "abc":
        write_slide(tmp_path / name, rng, columns=case)
    write_slide(tmp_path / "d", rng, columns=case | {"marker": "ER"})
    write_slide(tmp_path / "e", rng, columns=case | {"marker": ""}, assay="he")
    rows = read_ledger(tmp_path)
    rows[1].duplicate_of, rows[2].review = "a", Review.model_construct(verdict="rejected")
    by_case = tables_of(tmp_path, rows)[0].fillna({"marker": ""}).set_index("marker")
    assert by_case.case.tolist() == ["'=A1"] * 3 and by_case.nuclei.tolist() == [150] * 3
    assert by_case.loc["Ki-67", ["slides", "duplicates", "rejected"]].tolist() == [1, 1, 1]
    assert by_case.loc["", ["positive_percent", "h_score", "allred", "hot_spot_percent"]].isna().all()


def test_hot_spots_are_among_the_epithelial_cells_of_each_region(tmp_path):
    regions = [Annotation(shapely.box(0, 0, side, 640), str(side)) for side in (640, 500, 100)]
    summary, nuclei = write_slide(tmp_path / "a", np.random.default_rng(0), regions, 2400)
    expected = []
    for region in regions[:2]:
        cells = within(nuclei[nuclei.cell_type == "epithelial"], region.polygon)
        xy = cells[["x_px", "y_px"]]
        expected.append(100 * (cells.positivity.to_numpy() > 0)[KDTree(xy).query(xy, 500)[1]].mean(1).max())
    assert [each.figures["hot_spot_percent"] for each in summary.regions] == pytest.approx([*expected, None], abs=0.21)
    assert (
        tables_of(tmp_path)[0].hot_spot_percent.item()
        == summary.hot_spot.percent
        == pytest.approx(expected[0], abs=0.21)
    )


@pytest.mark.parametrize(
    ("grades", "h_score", "allred"),
    [
        ([5, 0, 0, 0], 0, 0),
        ([99, 1, 0, 0], 1, 2),
        ([90, 0, 10, 0], 20, 4),
        ([50, 0, 10, 40], 140, 7),
        ([0, 0, 0, 3], 300, 8),
    ],
)
def test_scores_follow_qupaths_definitions(grades, h_score, allred):
    figures = Sums(grades=grades).figures()
    assert (figures["h_score"], figures["allred"]) == (h_score, allred)


def test_a_type_cannot_take_another_figures_name():
    assert [type_figure(name, "percent") for name in ("positive", "immune")] == [
        "type_positive_percent",
        "immune_percent",
    ]
