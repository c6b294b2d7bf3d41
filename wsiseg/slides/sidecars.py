"""Files that are named after slides: regions, true nuclei and masks."""

import os
from pathlib import Path, PurePath

from wsiseg.errors import SlideError

LABEL_SUFFIXES = (".png", ".tif", ".tiff", ".zarr")
POINT_SUFFIXES = (".csv", ".tsv", ".txt")
REGION_SUFFIXES = (".geojson", ".json", ".geojson.gz", ".geojson.zip", ".zip", ".xml", ".annotations")
TRUTH_SUFFIXES = REGION_SUFFIXES + LABEL_SUFFIXES + POINT_SUFFIXES
# Such a file may hold anything, so it counts only where a slide has no other.
VAGUE_SUFFIXES = (".zip", *POINT_SUFFIXES)


class Sidecars:
    """A folder of such files."""

    def __init__(self, folder: Path, suffixes: tuple[str, ...]) -> None:
        self._folder, self._suffixes = folder, suffixes
        self._files: dict[tuple[bool, str], list[Path]] = {}
        for parent, folders, files in os.walk(folder):
            stores = [name for name in folders if name.lower().endswith(".zarr")]
            folders[:] = set(folders) - set(stores)
            for path in (Path(parent, name) for name in sorted(files + stores)):
                name = path.relative_to(folder).as_posix().casefold()
                for suffix in filter(name.endswith, suffixes):
                    self._files.setdefault((suffix in VAGUE_SUFFIXES, name.removesuffix(suffix)), []).append(path)

    def find(self, slide: str, flat: bool = True) -> Path:
        """The file for a slide named by its path below its input. With `flat`, it may also lie at the top."""
        path = PurePath(slide.casefold())
        stems = [path.name, path.stem, path.stem.removesuffix(".ome")]
        names = [(path.parent / stem).as_posix() for stem in stems] + (stems if flat else [])
        for key in ((is_vague, name) for is_vague in (False, True) for name in names):
            found = self._files.get(key, [])
            if len(found) > 1:
                raise SlideError(f"{slide}: both {found[0]} and {found[1]} match it. Remove one.")
            if found:
                return found[0]
        raise SlideError(
            f"{slide}: no matching file in {self._folder}. "
            f"Add {PurePath(slide).with_suffix('')} with one of the endings {', '.join(self._suffixes)}."
        )
