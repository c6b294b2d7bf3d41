"""Writing files so that a reader never sees half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFT_SUFFIX = ".wsiseg-draft"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which replaces `path` if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}{DRAFT_SUFFIX}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def printable(text: object) -> str:
    """Text in which the stray bytes of a file name that is not UTF-8 are spelt out."""
    return str(text).encode(errors="backslashreplace").decode()


def write(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step. Text is UTF-8."""
    with atomic(path) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def look_afresh(folder: Path, depth: int = 0) -> None:
    """Make NFS forget which files it found absent in a folder, and in those `depth` levels below it.

    It remembers that for up to a minute, although another machine has written them since, unless the folder is opened.
    """
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries if depth else ():
            if entry.is_dir():
                look_afresh(Path(entry), depth - 1)
