import numpy as np
from scipy import ndimage

from tests.support import field, scores
from wsiseg.evaluation.truth import UNLABELLED
from wsiseg.models.architectures import STANDARD_TYPES
from wsiseg.models.card import find_model
from wsiseg.training.example import Example, Marks, renumbered
from wsiseg.training.teacher import TAUGHT_TYPE_WEIGHT, completed

RGB = field(256, 2)[0]
TRUTH = renumbered(field(256, 2)[1], np.zeros(0, int))[0]
CENTRES = np.array(ndimage.center_of_mass(TRUTH > 0, TRUTH, range(1, TRUTH.max() + 1)))[:, ::-1] + 0.5


def complete(labels, marks):
    example = Example("a", ".", RGB, labels, 0.5, marks=marks)
    return completed(example, STANDARD_TYPES, find_model("compact"), "cpu", is_whole=True)


def test_points_get_their_nuclei_and_a_point_on_nothing_gets_a_disc():
    free = np.unravel_index(ndimage.distance_transform_edt(np.pad(TRUTH[1:-1, 1:-1] == 0, 1)).argmax(), TRUTH.shape)
    xy = np.vstack([CENTRES, free[::-1]])
    done = complete(0 * TRUTH, Marks(xy, np.full(len(xy), "Lymphocyte", object), np.zeros(len(xy), np.int32)))
    assert scores(TRUTH, done.labels.clip(0))["f1"] > 0.85
    assert done.labels[free] == done.marks.labels[-1] > 0
    assert (done.types[1:] == [0, 1, 0, 0]).all()


def test_outlines_get_the_teachers_types_and_an_overlooked_nucleus_is_not_taught_as_background():
    overlooked = np.bincount(TRUTH.ravel())[1:].argmax() + 1 == TRUTH
    done = complete(TRUTH * ~overlooked, Marks())
    assert np.array_equal(done.labels.clip(0), TRUTH * ~overlooked)
    assert (done.labels[overlooked] == UNLABELLED).mean() > 0.8
    assert np.isclose(np.median(done.types[1:].sum(1)), TAUGHT_TYPE_WEIGHT)
