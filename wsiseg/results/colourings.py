"""The ways to colour a slide's nuclei. Each sorts them into kinds, and gives each kind a colour."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wsiseg.errors import UsageError
from wsiseg.measurements import registry
from wsiseg.results import colours, verdicts
from wsiseg.results.colours import Colour
from wsiseg.results.summary import COMPARISON

if TYPE_CHECKING:
    from wsiseg.results.result import Result

PLAIN, TRUTH, TYPE, POSITIVITY = "none", "truth", "cell_type", "positivity"
HIT, FALSE, UNSCORED, MISS = range(4)
RAMP_STEPS = 32
RANGE_PERCENTILES = (2, 98)
MAX_SAMPLE = 100_000
PROBABILITIES = ("confidence", "cell_type_probability")

type Rows = pa.Table | pa.RecordBatch
Kinds = NDArray[np.integer]


@dataclass(frozen=True)
class Colouring:
    """`kinds` gives each row's index into `colours`, from the table's `column`.

    Kinds have `labels`, or else they are even steps across a `span` of values, and one more for no value.
    """

    name: str
    title: str
    column: str
    colours: list[Colour]
    kinds: Callable[[Rows], Kinds]
    labels: list[str] = field(default_factory=list)
    span: tuple[float, float] | None = None


def offered(result: Result) -> dict[str, str]:
    """The title of each colouring that a slide can have, by its name. The first is its default."""
    summary = result.summary
    special = {
        TRUTH: "Against true nuclei" if _has_verdicts(result) else None,
        POSITIVITY: "Positivity" if summary.assay == "ihc" else None,
        TYPE: "Cell type" if summary.types else None,
        PLAIN: "One colour",
    }
    measured = {each.name: each.title for each in registry.FOUND if each.type == registry.FLOAT}
    first = next(iter(result.batches(list(measured))), None)
    known = {name: title for name, title in measured.items() if first and first[name].null_count < len(first)}
    return {name: title for name, title in special.items() if title} | known


def colouring(result: Result, name: str | None = None) -> Colouring:
    """A colouring by its name, or the slide's default."""
    titles = offered(result)
    name = name or next(iter(titles))
    if name not in titles:
        raise UsageError(f"{result.summary.slide}: cannot be coloured by {name}. Choose from {', '.join(titles)}.")
    if name == PLAIN:
        return Colouring(name, "", "id", [colours.NUCLEUS], lambda rows: np.zeros(len(rows), int), ["Nuclei"])
    if name == TRUTH:
        return _against_truth(result, titles[name])
    if name == TYPE:
        types = list(result.summary.types)
        labels = [each[:1].upper() + each[1:] for each in types]
        return _by_value(name, titles[name], types, labels, colours.type_colours(types))
    if name == POSITIVITY:
        grades = colours.POSITIVITY
        return _by_value(name, titles[name], list(range(len(grades))), list(grades), list(grades.values()))
    return _by_measurement(result, registry.COLUMNS[name])


def _by_value(name: str, title: str, values: list[str] | list[int], labels: list[str], own: list[Colour]) -> Colouring:
    def kinds(rows: Rows) -> Kinds:
        return np.asarray(pc.index_in(rows[name], pa.array(values, rows[name].type)).fill_null(len(values)))

    return Colouring(name, title, name, [*own, colours.UNKNOWN], kinds, labels)


def _by_measurement(result: Result, measured: registry.Column) -> Colouring:
    name = measured.name
    low, high = (0.0, 1.0) if name in PROBABILITIES else _usual_span(result, name)

    def kinds(rows: Rows) -> Kinds:
        steps = (np.asarray(rows[name], np.float64) - low) / ((high - low) or 1) * RAMP_STEPS
        return np.asarray(np.nan_to_num(steps.clip(0, RAMP_STEPS - 1), nan=RAMP_STEPS), np.int32)

    own = [*colours.bright_ramp(RAMP_STEPS), colours.UNKNOWN]
    return Colouring(name, measured.heading, name, own, kinds, span=(low, high))


def _usual_span(result: Result, name: str) -> tuple[float, float]:
    """Over the whole slide, so that a colour means the same wherever one looks."""
    step = (result.summary.nuclei or 0) // MAX_SAMPLE + 1
    sample = np.concatenate([np.array(np.asarray(rows[name], np.float64)[::step]) for rows in result.batches([name])])
    low, high = (float(f"{value:.2g}") for value in np.nanpercentile(sample, RANGE_PERCENTILES))
    return low, high


def _has_verdicts(result: Result) -> bool:
    return bool(result.summary.scores) and (result.folder / COMPARISON).exists()


def _against_truth(result: Result, title: str) -> Colouring:
    scored = verdicts.read_verdicts(result.folder)
    by_id = np.full((result.summary.nuclei or 0) + 1, UNSCORED, np.uint8)
    for kind, word in ((HIT, verdicts.HIT), (FALSE, verdicts.FALSE)):
        by_id[np.asarray(scored.filter(pc.field("kind") == word)["id"], int)] = kind
    own = [colours.HIT, colours.FALSE, colours.UNKNOWN, colours.MISS]
    labels = ["Matched", "False", "Not scored", "Missed"]
    return Colouring(TRUTH, title, "id", own, lambda rows: by_id[np.asarray(rows["id"])], labels)
