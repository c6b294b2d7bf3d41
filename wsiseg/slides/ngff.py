"""OME-Zarr images, NGFF 0.4 and 0.5."""

from pathlib import Path
from typing import Any

import zarr

from wsiseg.errors import SlideError
from wsiseg.slides.arrays import MICRONS, array_slide, not_brightfield, several_scenes
from wsiseg.slides.slide import Slide

RGB_COLOURS = ["FF0000", "00FF00", "0000FF"]


def _attributes(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def open_ngff(path: Path) -> Slide:
    group: Any = zarr.open_group(path, mode="r")
    if "bioformats2raw.layout" in _attributes(group):
        images = [image for key, image in sorted(group.groups()) if key.isdigit()]
        names = [str(_attributes(image)["multiscales"][0].get("name")).lower() for image in images]
        images = [
            i for i, name in zip(images, names, strict=True) if not name.startswith(("label", "macro", "overview"))
        ]
        if len(images) != 1:
            raise several_scenes(path.name, len(images))
        group = images[0]
    attributes = _attributes(group)
    if "multiscales" not in attributes:
        raise SlideError(f"{path.name}: this Zarr store is no OME-Zarr image. Give the group that has `multiscales`.")
    pyramid = attributes["multiscales"][0]
    colours = [str(channel.get("color")).upper() for channel in attributes.get("omero", {}).get("channels", [])]
    if colours and colours != RGB_COLOURS:
        raise not_brightfield(path.name, "its channels are not red, green and blue")

    axes = "".join(axis["name"][0].upper() for axis in pyramid["axes"])
    slide = array_slide(path.name, "ome-zarr", [group[dataset["path"]] for dataset in pyramid["datasets"]], axes)
    sizes = [MICRONS.get(axis.get("unit"), 0) for axis in pyramid["axes"]]
    for step in pyramid["datasets"][0]["coordinateTransformations"] + pyramid.get("coordinateTransformations", []):
        if step["type"] == "scale":
            sizes = [size * factor for size, factor in zip(sizes, step["scale"], strict=True)]
    slide.mpp = sizes[axes.index("X")], sizes[axes.index("Y")]
    return slide
