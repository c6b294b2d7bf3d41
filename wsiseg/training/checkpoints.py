"""The folder in which an unfinished training run waits, and the identity that ties it to its recipe and data."""

from collections.abc import Sequence
from pathlib import Path

import xxhash

from wsiseg import files
from wsiseg.errors import UsageError
from wsiseg.training.example import Example

STATE, IDENTITY, DRAFT = "state.safetensors", "identity.txt", "draft.safetensors"


def identity_of(recipe_json: str, parent_checksum: str | None, examples: Sequence[Example]) -> str:
    digest = xxhash.xxh3_128(f"{recipe_json} {parent_checksum}".encode())
    for example in examples:
        digest.update(f"{example.mpp} {example.split}".encode() + example.rgb.tobytes() + example.labels.tobytes())
    return digest.hexdigest()


def marks_identity(examples: Sequence[Example]) -> str:
    """Of what the label images do not say: points, classes and the assay."""
    digest = xxhash.xxh3_64()
    for example in examples:
        digest.update(example.marks.xy.tobytes() + repr((example.is_ihc, example.marks.classes.tolist())).encode())
    return digest.hexdigest()


def folder_of(output: Path) -> Path:
    return output.with_suffix(".checkpoint")


def stored_identity(output: Path) -> str | None:
    """None if there is nothing to carry on from."""
    folder = folder_of(output)
    return (folder / IDENTITY).read_text() if (folder / IDENTITY).exists() and (folder / STATE).exists() else None


def refuse_to_replace(output: Path, overwrite: bool) -> None:
    if output.exists() and not overwrite:
        raise UsageError(f"{output}: exists already. Use --overwrite, or -o for another file.")


def open_folder(output: Path, identity: str, overwrite: bool) -> Path:
    folder = folder_of(output)
    folder.mkdir(parents=True, exist_ok=True)
    if stored_identity(output) not in (None, identity):
        if not overwrite:
            raise UsageError(f"{folder}: a checkpoint of other data or another recipe. Use --overwrite, or -o.")
        (folder / STATE).unlink(missing_ok=True)
    files.write(folder / IDENTITY, identity)
    return folder


def clear(folder: Path) -> None:
    for name in (STATE, IDENTITY, DRAFT):
        (folder / name).unlink()
    if not any(folder.iterdir()):
        folder.rmdir()
