"""Scoring a slide's nuclei against its true ones, on a worker."""

from pathlib import Path
from typing import Any

import shapely

from wsiseg import files
from wsiseg.errors import SlideError
from wsiseg.evaluation.found import Found
from wsiseg.evaluation.matching import match, verdict_rows
from wsiseg.evaluation.picture import error_picture
from wsiseg.evaluation.truth import open_truth
from wsiseg.inputs.entries import Entry
from wsiseg.results.summary import COMPARISON, Summary
from wsiseg.results.verdicts import write_verdicts
from wsiseg.slides.regions import read_regions
from wsiseg.slides.slide import Slide

NOT_SCORED = "not scored"


def score(entry: Entry, slide: Slide, summary: Summary, pictures: dict[str, Any], source: Path, staged: Path) -> None:
    """Score the table and mask in `source`: fill in `summary` and `pictures`, and stage the table of verdicts.

    Labels that are missing or unfit cost the slide its scores, not its nuclei.
    """
    summary.scores, summary.confusion, summary.truth_notes = {}, {}, []
    summary.flags.pop(NOT_SCORED, None)
    pictures.pop("comparison", None)
    try:
        _score(entry, slide, summary, pictures, source, staged)
    except SlideError as error:
        summary.flags[NOT_SCORED] = files.printable(error)
        if (source / COMPARISON).exists():
            write_verdicts(staged, [])


def _score(entry: Entry, slide: Slide, summary: Summary, pictures: dict[str, Any], source: Path, staged: Path) -> None:
    assert summary.settings is not None
    if entry.truth is None:
        raise SlideError(entry.truth_problem)
    mpp = summary.settings.mpp
    truth = open_truth(entry.truth, slide, mpp, entry.classes)
    if entry.roi:
        truth = truth.within(shapely.union_all([region.polygon for region in read_regions(entry.roi, slide)]))
        if not truth.labelled.area:
            raise SlideError(
                f"{entry.truth.name}: its labelled area lies outside the regions of {entry.roi.name}. "
                "Label nuclei inside them, or run the slide without regions."
            )
    found = Found.of_results(source, slide.canvas, summary.types)
    matching = match(truth, found, mpp)
    assert matching.confusion is not None
    pictures["comparison"] = error_picture(slide, mpp, truth, found, matching)
    write_verdicts(staged, verdict_rows(matching, truth))
    summary.scores, summary.confusion = matching.scores, matching.confusion.matrix()
    summary.truth_notes = [files.printable(note) for note in truth.notes + matching.confusion.notes()]
