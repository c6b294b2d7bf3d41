"""Outliers, axes and numbers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.report.batches import row
from wsiseg.report.concerns import outliers
from wsiseg.report.ticks import ticks
from wsiseg.report.words import number, percent


def test_a_low_density_stands_out_however_widely_the_others_spread():
    rows = [row(str(count), count) for count in (100, *range(2000, 11_000, 1000))]
    assert outliers(rows) == {0: ["Low density: 100 nuclei per mm², where 5,477 is usual."]}


def test_slides_are_compared_only_with_their_like():
    usual = [row(str(count), count) for count in range(5000, 6000, 100)]
    others = [row("ihc", 100, positive=0.1), row("newer", 100, weights="b"), row("copy", 100, duplicate_of="ihc")]
    assert not outliers(usual + others)
    assert list(outliers([*usual, row("dense", 20_000)])) == [len(usual)]


@given(st.floats(-1e5, 1e5), st.floats(0, 1e5), st.integers(4, 10))
def test_ticks_are_few_and_even_and_span_the_values(low, width, most):
    found = ticks(low, low + width, most)
    assert 2 <= len(found) <= most + 1 and np.diff(found) == pytest.approx(found[1] - found[0])
    assert found[0] <= low + 1e-9 and low + width - 1e-9 <= found[-1]
    assert found[-1] - found[0] <= 3 * max(width, 0.01)


def test_numbers():
    assert list(map(number, (None, 0.0, 0.000018, 3.14159, 99.96, 1234.5))) == [
        "–",
        "0",
        "0.000018",
        "3.14",
        "100",
        "1,234",
    ]
    assert list(map(percent, (0, 0.02, 19.66, 99.98, 100))) == ["0.0%", "<0.1%", "19.7%", ">99.9%", "100.0%"]
