"""Building the HTML pages. They escape all text, and load nothing from the network."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from wsiseg import files
from wsiseg.report import concerns, words
from wsiseg.report.ticks import ticks
from wsiseg.results import colours
from wsiseg.results.summary import DAB_OUTSIDE, PICTURES, REPORT, Summary
from wsiseg.results.sums import type_figure

TYPED = re.compile(r"(?<!\S)(--dab-in ring|--[a-z-]+|wsiseg (view|forget))\b")


def _with_code(text: str) -> Markup:
    """Text with its options and commands set as code."""
    return Markup(TYPED.sub(r"<code>\1</code>", str(escape(text))))


def _breakable(name: str) -> Markup:
    """A file's name, which may then wrap after a slash or an underscore."""
    return Markup("<wbr>").join(re.split(r"(?<=[/_])", name))


def type_colours(types: tuple[str, ...]) -> dict[str, str]:
    return dict(zip(types, map(colours.css, colours.type_colours(types)), strict=True))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wsiseg.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": words.number, "percent": words.percent, "counted": words.counted}
    environment.filters |= {"capital": words.capital, "css": colours.css, "code": _with_code, "breakable": _breakable}
    environment.globals |= {"words": words, "colours": colours, "type_colours": type_colours, "ticks": ticks}
    environment.globals |= {"type_figure": type_figure, "DAB_OUTSIDE": DAB_OUTSIDE}
    return environment


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


def write_report(folder: Path, summary: Summary) -> None:
    """Build a slide's page from its summary and its stored pictures."""
    pictures = _current(json.loads((folder / PICTURES).read_bytes()), summary)
    files.write(
        folder / REPORT, template("report.html").render(pictures, s=summary, concerns=concerns.of_slide(summary))
    )


def _current(pictures: dict[str, Any], summary: Summary) -> dict[str, Any]:
    """Format 1 had two kinds of outline and a pair of stain pictures, and took DAB for eosin."""
    for crop in pictures.get("crops", []):
        kinds = [name for name in ("sure", "doubtful") if crop.get(name)]
        crop.setdefault("outlines", [{"is_doubtful": name == "doubtful", "path": crop[name]} for name in kinds])
    if pictures.get("stains"):
        pictures["normalised"] = pictures["stains"][1]
    if summary.assay != "he":
        pictures["histograms"] = [each for each in pictures.get("histograms", []) if "Eosin" not in each["title"]]
    return pictures
