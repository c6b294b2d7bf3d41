"""Which files are slides, and which other files belong to them. Nothing here decodes pixels."""

import hashlib
import os
from pathlib import Path, PurePath

import xxhash

from wsiseg.errors import SlideError
from wsiseg.watchdog import reading

FIELD_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
TIATOOLBOX_SUFFIXES = (".jp2",)
# The last few have no reader. They are listed so that they get a row that says so.
SUFFIXES = (
    ".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ndpi", ".vms", ".vmu", ".mrxs", ".scn", ".bif", ".svslide",
    ".czi", ".dcm", ".avs", ".qptiff", *FIELD_SUFFIXES, *TIATOOLBOX_SUFFIXES,
    ".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".nd2", ".lif",
)  # fmt: skip
ANNOTATION_SUFFIXES = (".geojson", ".json", ".geojson.gz", ".geojson.zip", ".xml")
LABEL_SUFFIXES = (".png", ".tif", ".tiff", ".zarr")


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / name).exists() for name in (".zgroup", "zarr.json"))


def is_dicom(path: Path) -> bool:
    """By suffix or, as archives often leave that off, by the file's signature."""
    if path.suffix.lower() in SUFFIXES or path.suffix[1:].isalpha() or path.name == "DICOMDIR":
        return path.suffix.lower() == ".dcm"
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def dicom_series(path: Path) -> str:
    """The series that a DICOM file belongs to. An unreadable file is a series of its own."""
    import pydicom

    try:
        return str(
            pydicom.dcmread(path, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"]).SeriesInstanceUID
        )
    except Exception:  # pydicom has no one error for a damaged file.
        return str(path)


def companions(path: Path) -> list[Path]:
    """The files and folders beside a slide that hold its pixels, other than a DICOM series."""
    if path.suffix.lower() == ".mrxs":
        return [path.with_suffix("")]
    if path.suffix.lower() in (".vms", ".vmu") and path.is_file():
        values = (line.partition("=")[2].strip() for line in path.read_text(encoding="latin-1").splitlines())
        return [path.with_name(v) for v in values if v.lower().endswith((".jpg", ".ngr", ".opt")) and "/" not in v]
    return []


class Sidecars:
    """A folder of files that are named after slides, such as regions or labels."""

    def __init__(self, folder: Path, suffixes: tuple[str, ...]) -> None:
        self._folder, self._suffixes = folder, suffixes
        self._files: dict[str, list[Path]] = {}
        for parent, folders, files in os.walk(folder):
            stores = [name for name in folders if name.lower().endswith(".zarr")]
            folders[:] = set(folders) - set(stores)
            for path in (Path(parent, name) for name in sorted(files + stores)):
                name = path.relative_to(folder).as_posix().casefold()
                for suffix in suffixes:
                    if name.endswith(suffix):
                        self._files.setdefault(name.removesuffix(suffix), []).append(path)

    def find(self, slide: str, flat: bool = True) -> Path:
        """The file for a slide named by its path below its input. With `flat`, it may also lie at the top."""
        path = PurePath(slide.casefold())
        stems = [path.name, path.stem, path.stem.removesuffix(".ome")]
        for key in [(path.parent / stem).as_posix() for stem in stems] + (stems if flat else []):
            found = self._files.get(key, [])
            if len(found) > 1:
                raise SlideError(f"{slide}: both {found[0]} and {found[1]} match it. Remove one.")
            if found:
                return found[0]
        raise SlideError(
            f"{slide}: no matching file in {self._folder}. "
            f"Add {PurePath(slide).with_suffix('')} with one of the endings {', '.join(self._suffixes)}."
        )


def files_of(paths: tuple[Path, ...]) -> list[Path]:
    """Every file at or below `paths`, in a stable order."""
    return [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()]


def stamp(paths: tuple[Path, ...]) -> str:
    """A quick fingerprint of sizes and times. While it holds, `digest` is taken to hold too."""
    facts = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in map(Path.stat, files_of(paths))]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def digest(paths: tuple[Path, ...]) -> str:
    """A fingerprint of the content, which survives copying."""
    total = xxhash.xxh3_128()
    for path in files_of(paths):
        with reading():
            file = path.open("rb")
        with file:
            while True:
                with reading():
                    block = file.read(1 << 22)
                if not block:
                    break
                total.update(block)
    return total.hexdigest()
