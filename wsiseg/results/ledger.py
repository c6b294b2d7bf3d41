"""The slides of a results folder."""

import os
from pathlib import Path

from wsiseg.results.summary import Summary, latest_summary

# Marks a results folder, and each slide's folder in it.
MARKER = ".wsiseg"


def read_batch(results: Path) -> dict[str, Summary]:
    """Each slide's latest summary, by the name of its folder, in the order of the slides' names."""
    folders = (results / entry.name for entry in os.scandir(results) if entry.is_dir())
    found = ((folder.name, latest_summary(folder)) for folder in folders if (folder / MARKER).exists())
    return dict(sorted(((name, s) for name, s in found if s), key=lambda item: (item[1].slide, item[0])))
