import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers

from tests.support import scores
from wsiseg.evaluation.scores import SCORES, Overlaps

images = arrays(np.int32, (6, 8), elements=integers(0, 4))


def test_a_case_worked_by_hand():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 0, 0, 0, -1]])
    found = np.array([[7, 7, 7, 0, 0, 0, 0, 0, 9, 0, 5]])
    expected = {
        "aji": 3 / 7, "pq": 0.75 / 2, "f1": 0.5, "object_precision": 0.5, "object_recall": 0.5, "dice": 0.6,
        "jaccard": 3 / 7, "precision": 0.75, "recall": 0.5, "specificity": 0.75, "accuracy": 0.6,
    }  # fmt: skip
    assert scores(truth, found) == pytest.approx(expected | {"true_nuclei": 2, "found_nuclei": 2})


def test_a_merge_costs_aji_but_not_dice():
    result = scores(np.array([[1, 1, 2, 2]]), np.array([[1, 1, 1, 1]]))
    assert (result["aji"], result["dice"], result["f1"]) == (0.5, 1, 0)


@given(images, images)
def test_pieces_score_as_the_whole(truth, found):
    assert Overlaps(zip(truth, found, strict=True)).scores() == pytest.approx(scores(truth, found))
    assert all(scores(truth, truth * 3)[name] == 1 for name in SCORES)
