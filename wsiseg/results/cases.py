"""A batch's own tables: `cases.csv`, pooled from the sums in the slides' summaries, and `regions.csv`."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from wsiseg.results.ledger import Row
from wsiseg.results.spreadsheet import write_csv
from wsiseg.results.summary import ALL, REGIONS, Pool, Summary
from wsiseg.results.sums import Sums

CASES = "cases.csv"
# Why something of a case is in none of its figures.
LEFT_OUT = ("duplicates", "rejected", "without_results", "missing_cores")
CASE_COLUMNS = ("case", "region_class", "assay", "marker", "model", "model_version", "settings", "slides", "nuclei")
REGION_COLUMNS = ("slide", "case", "marker", "assay", "model", "output", "review", "region", "class", "nuclei")


class Key(NamedTuple):
    """What must agree for nuclei to be pooled. A slide or core with no case is one itself: `source` keeps it apart."""

    case: str
    region_class: str
    assay: str
    marker: str
    model: str
    model_version: str
    settings: str
    source: str


@dataclass
class Case:
    """One row of `cases.csv`."""

    key: Key
    sums: Sums = field(default_factory=Sums)
    slides: list[Row] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)


def said(row: Row | Summary, column: str) -> str:
    """A manifest's cell, whatever the letter case of its heading."""
    return next((value for name, value in row.columns.items() if name.strip().casefold() == column), "").strip()


def _key(row: Row, region_class: str, case: str = "", core: str = "") -> Key:
    summary, case = row.summary, case or said(row, "case")
    settings = ", ".join(str(each) for each in (row.pool, summary.dab) if each)
    name, source = (case, "") if case else (f"{row.name} {core}".strip(), row.folder.name)
    made = summary.model or "", summary.model_version or "", settings
    return Key(name, region_class, summary.assay or "", said(row, "marker"), *made, source)


def pool_cases(rows: list[Row]) -> list[Case]:
    """The cases in order, each with the class `all` first. One with nothing that counts has a row without figures."""
    cases: dict[Key, Case] = {}
    counted = {row.folder: row for row in rows if not row.duplicate_of}
    for row in rows:
        summary = row.summary
        for pool in summary.pools:
            key = _key(row, pool.region_class, pool.case, pool.core)
            if row.duplicate_of and key.source:
                key = _key(counted.get(row.folder, row), pool.region_class, pool.case, pool.core)
            _add(cases.setdefault(key, Case(key)), row, pool)
        for core in summary.regions if row.counts else []:
            if core.is_missing:
                key = _key(row, ALL, core.case, "" if core.case else core.name)
                cases.setdefault(key, Case(key)).left_out["missing_cores"] += 1

    by_case = defaultdict(list)
    for key, case in cases.items():
        by_case[key.case, key.marker, key.source].append(case)
    for row in rows:
        if not row.summary.has_results:
            key = _key(row, ALL)
            for case in by_case[key.case, key.marker, key.source] or [cases.setdefault(key, Case(key))]:
                case.left_out["without_results"] += 1
    return sorted(cases.values(), key=lambda case: (case.key.case, case.key.region_class != ALL, case.key))


def _add(case: Case, row: Row, pool: Pool) -> None:
    if not row.counts:
        case.left_out["duplicates" if row.duplicate_of else "rejected"] += 1
        return
    case.sums.add(pool.sums)
    if not case.slides or case.slides[-1] is not row:
        case.slides.append(row)


def write_cases(path: Path, cases: list[Case]) -> None:
    def line(case: Case) -> dict[str, object]:
        named = {name: value for name, value in case.key._asdict().items() if name != "source"}
        figures = {"nuclei": case.sums.nuclei, **case.sums.figures()} if case.slides else {}
        return {**named, "slides": len(case.slides), **{name: case.left_out[name] for name in LEFT_OUT}, **figures}

    write_csv(path, map(line, cases), [*CASE_COLUMNS, *LEFT_OUT])


def write_regions(path: Path, rows: list[Row]) -> None:
    """The slides' own tables of regions, one after the other. A duplicate's are there once."""
    slides = [row for row in rows if row.summary.regions and not row.duplicate_of and (row.folder / REGIONS).exists()]

    def own_lines(row: Row) -> Iterator[dict[str, str]]:
        with (row.folder / REGIONS).open(encoding="utf-8", newline="") as file:
            yield from csv.DictReader(file)

    def lines() -> Iterator[dict[str, object]]:
        for row in slides:
            summary, verdict = row.summary, row.review.verdict if row.review else None
            about = {"slide": row.name, "marker": said(row, "marker"), "assay": summary.assay, "model": summary.model}
            about |= {"output": row.folder.name, "review": verdict}
            for line in own_lines(row):
                yield {**line, **about, "case": line.get("case") or said(row, "case")}

    names = [name for row in slides for name in next(own_lines(row), ()) if name is not None]
    write_csv(path, lines(), [*REGION_COLUMNS, *names], only=True)
