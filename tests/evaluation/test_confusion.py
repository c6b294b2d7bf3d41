import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from wsiseg.evaluation import pairing
from wsiseg.evaluation.classes import type_of
from wsiseg.evaluation.confusion import Confusion, compare_points, pooled_scores
from wsiseg.evaluation.points import Points

TYPES = ("epithelial", "immune", "stromal", "other")


@given(st.integers(0, 999), st.integers(0, 60), st.integers(0, 60), st.sampled_from([8, 25, 60]))
def test_pairing_is_the_hungarian_one(seed, true_count, found_count, side):
    random = np.random.default_rng(seed)
    true, found = (random.uniform(0, side, (count, 2)).round(seed % 3) for count in (true_count, found_count))
    distances = cdist(true, found)
    best = distances[linear_sum_assignment(np.where(distances <= 3, distances, 1e6))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pairing, "BATCH", 7)
        rows, columns = pairing.pair(true, found)
    assert len(set(rows)) == len(set(columns)) == len(rows) == (best <= 3).sum()
    assert distances[rows, columns].sum() == pytest.approx(best[best <= 3].sum(), abs=1e-3)


def along_a_line(*nuclei):
    return Points.of([(x, 0) for x, _ in nuclei], [name for _, name in nuclei])


def test_a_case_worked_by_hand():
    true = along_a_line((0, "Tumor"), (20, "Tumor"), (40, "lymphocyte"), (60, "Tumor"), (80, "odd"))
    found = along_a_line((5, "epithelial"), (20, "immune"), (40, "immune"), (67, "stromal"), (80, "immune"))
    confusion = compare_points(true, found, (0.5, 0.5), TYPES)
    assert confusion.scores() == pytest.approx({
        "detection_f1": 0.8, "detection_precision": 0.8, "detection_recall": 0.8,
        "f_epithelial": 2 / (2 + 2 + 1), "f_immune": 2 / (2 + 2), "mean_f": 0.45, "type_accuracy": 2 / 3,
    })  # fmt: skip
    assert confusion.share_errors()["epithelial_share_error"] == pytest.approx(75 - 20)
    matrix = confusion.matrix()
    assert list(matrix) == ["epithelial", "immune", "odd", "(false)"]
    assert matrix["epithelial"] == {"epithelial": 1, "immune": 1, "stromal": 0, "other": 0, "(missed)": 1}
    assert Confusion.of_matrix(matrix, TYPES).scores() == confusion.scores()


def test_images_are_pooled_by_nucleus_and_their_shares_by_image():
    many = along_a_line(*((20 * i, "immune") for i in range(9)))
    wrong = compare_points(along_a_line((0, "immune")), along_a_line((0, "other")), (1, 1), TYPES)
    scores = pooled_scores([compare_points(many, many, (1, 1), TYPES), wrong])
    assert (scores["f_immune"], scores["immune_share_error"]) == (0.9, 50)


@pytest.mark.parametrize(
    ("name", "types", "meant"),
    [
        ("Immune cells", TYPES, "immune"),
        ("Tumor: Positive", TYPES, "epithelial"),
        ("Positive: Stroma", TYPES, "stromal"),
        ("dysplastic/malignant epithelial", TYPES, "epithelial"),
        (" Plasma_cells", TYPES, "immune"),
        ("OTHER", TYPES, "other"),
        ("tumor/stroma", TYPES, None),
        ("Positive", TYPES, None),
        ("", TYPES, None),
        ("tumor", ("epithelial", "Tumor"), "Tumor"),
        ("Tumor: Positive", ("Tumor", "Tumor: Positive"), "Tumor: Positive"),
        ("carcinoma", ("Tumor", "Stroma"), "Tumor"),
        ("Lymphocytes", ("lymphocyte", "Tumor"), "lymphocyte"),
        ("macrophage", ("lymphocyte", "Tumor"), None),
        ("CD8-", ("CD8+", "CD8"), None),
    ],
)
def test_what_a_class_means(name, types, meant):
    assert type_of(name, types) == meant
