"""Which files are slides, and which other files belong to them. Nothing here decodes pixels."""

import hashlib
from functools import lru_cache
from pathlib import Path

import xxhash

from wsiseg.watchdog import reading

FIELD_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
TIATOOLBOX_SUFFIXES = (".jp2",)
CONVERT = "convert it with `bioformats2raw FILE slide.ome.zarr`"
EXPORT = "export it as SVS or TIFF with its maker's software"
CONVERT_ISYNTAX = (
    "convert it with `isyntax2raw write_tiles FILE slide.zarr` and `raw2ometiff slide.zarr slide.ome.tif --rgb`"
)
# (format, remedy) of what has no reader. These files are found all the same, so that they get a row that says so.
UNREAD = {
    ".vsi": ("Olympus VSI", CONVERT),
    ".nd2": ("Nikon ND2", CONVERT),
    ".lif": ("Leica LIF", CONVERT),
    ".isyntax": ("Philips iSyntax", CONVERT_ISYNTAX),
    ".i2syntax": ("Philips i2Syntax", EXPORT),
    ".kfb": ("KFBIO KFB", EXPORT),
    ".sdpc": ("Sqray SDPC", EXPORT),
}
SUFFIXES = (
    ".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ndpi", ".vms", ".vmu", ".mrxs", ".scn", ".bif", ".svslide",
    ".czi", ".dcm", ".avs", ".qptiff", *FIELD_SUFFIXES, *TIATOOLBOX_SUFFIXES, *UNREAD,
)  # fmt: skip
SERIES_TAG = 0x0020000E


def is_zarr(path: Path) -> bool:
    """A results folder is a Zarr group too, for the sake of its masks, but no slide."""
    is_group = path.is_dir() and any((path / name).exists() for name in (".zgroup", "zarr.json"))
    return is_group and not (path / ".wsiseg").exists()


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
    try:
        status = path.stat()
        return _series(path, status.st_size, status.st_mtime_ns)
    except Exception:  # pydicom has no one error for a damaged file.
        return str(path)


@lru_cache(maxsize=1 << 16)
def _series(path: Path, _size: int, _modified: int) -> str:
    from pydicom.filereader import read_partial

    with path.open("rb") as file:
        return str(read_partial(file, stop_when=lambda tag, *_: tag > SERIES_TAG).SeriesInstanceUID)


def series_files(path: Path) -> list[Path]:
    """A DICOM file, and those of its series that lie beside it."""
    series = dicom_series(path)
    beside = (each for each in path.parent.iterdir() if each.is_file() and is_dicom(each))
    return sorted({path, *(each for each in beside if dicom_series(each) == series)})


def companions(path: Path) -> list[Path]:
    """The files and folders beside a slide that hold its pixels, other than a DICOM series."""
    if path.suffix.lower() == ".mrxs":
        return [path.with_suffix("")]
    if path.suffix.lower() in (".vms", ".vmu") and path.is_file():
        values = (line.partition("=")[2].strip() for line in path.read_text(encoding="latin-1").splitlines())
        return [path.with_name(v) for v in values if v.lower().endswith((".jpg", ".ngr", ".opt")) and "/" not in v]
    return []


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
