import numpy as np

from wsiseg.models.architectures import STANDARD_TYPES
from wsiseg.models.card import Card
from wsiseg.training.decoding import with_calibrated_types
from wsiseg.training.example import Example, Marks
from wsiseg.training.trials import Proposals

CARD = Card(architecture="compact", mpp=0.5, licence="", types=STANDARD_TYPES, classifier=np.eye(4, 5, 1).tolist())


def marked_as(source, types):
    """900 nuclei of which the model is equally unsure, marked with each of `types` in turn."""
    labels = np.zeros((900, 900), np.int32)
    labels[::30, ::30] = np.arange(1, 901).reshape(30, 30)
    marks = Marks(np.argwhere(labels)[:, ::-1] + 0.5, np.resize(np.array(types, object), 900), np.zeros(900, np.int32))
    example = Example(source, source, None, 0 * labels, 0.5, marks=marks)
    return Proposals(example, labels, np.ones(901), None, np.tile(np.float32([1, 0, 0, 0, 0]), (901, 1)))


def shifts(*proposals):
    return np.array(with_calibrated_types(CARD, proposals).classifier)[:, 0]


def test_a_common_type_is_favoured():
    assert shifts(marked_as("a", [*STANDARD_TYPES, "immune", "immune"])).argmax() == STANDARD_TYPES.index("immune")


def test_a_source_that_never_marks_a_type_does_not_count_against_it():
    assert np.abs(shifts(marked_as("a", STANDARD_TYPES), marked_as("b", STANDARD_TYPES[:2]))).max() < 0.01
