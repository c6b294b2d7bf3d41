"""From a command's inputs to one entry per slide."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from wsiseg.errors import SlideError, UsageError
from wsiseg.files import printable
from wsiseg.inputs import manifest
from wsiseg.inputs.entries import Entry
from wsiseg.results.ledger import LOG, MARKER, SUMMARY_CSV
from wsiseg.settings import Settings
from wsiseg.slides import formats
from wsiseg.slides.sidecars import REGION_SUFFIXES, TRUTH_SUFFIXES, Sidecars

SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")
# A broken link with one of these endings stood for a file, and not for a folder of slides.
OTHER_FILES = (*manifest.SUFFIXES, ".geojson", ".json", ".xml", ".xlsx", ".pdf", ".log", ".md")
QUPATH_PROJECT = "project.qpproj"

log = logging.getLogger("wsiseg")


def find_slides(inputs: Sequence[Path], settings: Settings) -> list[Entry]:
    """Every slide once, sorted by name, with its regions and true nuclei if the settings name their folders."""
    given = [(path, Path(os.path.abspath(path))) for path in inputs]
    if missing := [path for path, full in given if not os.path.lexists(full)]:
        raise UsageError(f"{missing[0]}: no such file or folder. Check the path.")
    skipped = {os.path.realpath(folder) for folder in (settings.roi, settings.truth) if folder}
    entries: dict[str, Entry] = {}
    for entry in _with_series([entry for path, full in given for entry in _entries(path, full, skipped)]):
        first = entries.setdefault(os.path.realpath(entry.path), entry)
        if replace(entry, name=first.name, path=first.path, others=first.others, problem=first.problem) != first:
            raise UsageError(f"{entry.name}: listed twice with different values. Keep one of them.")
    if not entries:
        raise UsageError(
            f"No slides in {', '.join(map(str, inputs))}. wsiseg looks for {' '.join(formats.SUFFIXES[:10])} and more."
        )
    found = sorted(entries.values(), key=lambda entry: (entry.name, entry.path))
    if settings.roi:
        found = list(_with_sidecars(found, "roi", settings.roi, REGION_SUFFIXES))
    if settings.truth:
        found = list(_with_sidecars(found, "truth", settings.truth, TRUTH_SUFFIXES))
    return [replace(entry, name=printable(entry.name)) for entry in found]


def _entries(given: Path, path: Path, skipped: set[str]) -> Iterator[Entry]:
    if _is_folder(path):
        yield from _search(path, path, skipped)
    elif path.suffix.lower() in manifest.SUFFIXES:
        for entry in manifest.read_manifest(given):
            within = list(_search(entry.path, entry.path, skipped)) if _is_folder(entry.path) else []
            for found in within:
                name = f"{entry.name.rstrip('/')}/{found.name}"
                yield replace(entry, name=name, path=found.path, problem=found.problem)
            if not within:
                yield entry
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UsageError(f'{given}: a manifest must be CSV. Choose Save As and "CSV UTF-8".')
    else:
        yield Entry(path.name, path)


def _is_folder(path: Path) -> bool:
    """Whether it is one to search, as a zarr store is not."""
    return os.path.isdir(path) and not (os.access(path, os.X_OK) and formats.is_zarr(path))


def _search(root: Path, folder: Path, seen: set[str]) -> Iterator[Entry]:
    """Links are followed, but no folder is entered twice. Hidden files, and what wsiseg wrote, are passed over.

    What may hide slides, such as a folder that cannot be read or a link that leads nowhere, is an entry that fails.
    """
    seen = {*seen, os.path.realpath(folder)}
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        owned = {other for path in paths for other in formats.companions(path)}
        if formats.is_zarr(folder):
            yield Entry(folder.relative_to(root).as_posix(), folder)
            return
    except OSError as error:
        name = folder.relative_to(root.parent if folder == root else root).as_posix()
        problem = f"{name}: this folder cannot be read ({error.strerror}). Check its permissions."
        if folder.name in SYSTEM_FOLDERS:
            log.warning("%s is the system's, and cannot be read. It is left out.", printable(folder))
        else:
            yield Entry(name, folder, problem=problem)
        return
    for path in paths:
        name = path.relative_to(root).as_posix()
        if path in owned:
            continue
        if os.path.isdir(path):
            if os.path.realpath(path) not in seen and not _is_output(path):
                yield from _search(root, path, seen)
        elif path.suffix.lower() in formats.SUFFIXES or formats.is_dicom(path):
            yield Entry(name, path)
        elif os.path.islink(path) and not os.path.exists(path) and path.suffix.lower() not in OTHER_FILES:
            problem = f"{name}: it links to {os.readlink(path)}, which is not there. Mount that, or remove the link."
            yield Entry(name, path, problem=problem)


def _is_output(folder: Path) -> bool:
    """Whether a folder holds only what wsiseg made. A results folder itself may hold slides too."""
    if os.path.exists(folder / MARKER):
        return not any(os.path.exists(folder / name) for name in (LOG, SUMMARY_CSV))
    return os.path.exists(folder.parent / MARKER) and os.path.exists(folder / QUPATH_PROJECT)


def _with_series(entries: list[Entry]) -> Iterator[Entry]:
    """The files of a DICOM series are one slide, which is named after the largest of them."""
    series: dict[Path, list[Path]] = {}
    for entry in entries:
        if not (os.path.isfile(entry.path) and formats.is_dicom(entry.path)):
            yield entry
            continue
        if entry.path not in series:
            groups: dict[str, list[Path]] = {}
            for path in sorted(
                {*filter(formats.is_dicom, filter(os.path.isfile, entry.path.parent.iterdir())), entry.path}
            ):
                series[path] = groups.setdefault(formats.dicom_series(path), [])
                series[path].append(path)
        main, *others = sorted(series[entry.path], key=lambda path: -path.stat().st_size)
        yield replace(entry, name=entry.name.removesuffix(entry.path.name) + main.name, path=main, others=tuple(others))


def _with_sidecars(entries: list[Entry], option: str, folder: Path, suffixes: tuple[str, ...]) -> Iterator[Entry]:
    if not folder.is_dir():
        raise UsageError(f"--{option} {folder}: not a folder. Give the folder that has one file for each slide.")
    sidecars = Sidecars(Path(os.path.abspath(folder)), suffixes)
    namesakes = Counter(entry.path.name.casefold() for entry in entries)
    found: dict[Path, Path | SlideError] = {}
    for entry in entries:
        if not getattr(entry, option):
            try:
                found[entry.path] = sidecars.find(entry.name, flat=namesakes[entry.path.name.casefold()] == 1)
            except SlideError as error:
                found[entry.path] = error
    uses = Counter(found.values())
    for entry in entries:
        match = found.get(entry.path)
        if isinstance(match, Path) and uses[match] > 1:
            match = SlideError(
                f"{entry.name}: {match} matches several slides. Name each file in full, as in "
                f"{entry.path.name}{match.suffix}, or in a manifest's {option} column."
            )
        if isinstance(match, SlideError):
            yield replace(entry, problem=str(match)) if option == "roi" else replace(entry, truth_problem=str(match))
        elif match:
            yield replace(entry, roi=match) if option == "roi" else replace(entry, truth=match)
        else:
            yield entry
