"""OME-Zarr images, NGFF 0.4 and 0.5."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import zarr

from wsiseg.errors import SlideError
from wsiseg.geometry import Pair
from wsiseg.slides import samples
from wsiseg.slides.arrays import MISREAD_SAMPLES, Plane, colour_order, white_in
from wsiseg.slides.pixel_size import microns
from wsiseg.slides.pyramid import slide_from
from wsiseg.slides.scenes import Picture, check_one_scene
from wsiseg.slides.slide import Slide

COLOURS = {"FF0000": "red", "00FF00": "green", "0000FF": "blue"}


def _attributes(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


@dataclass(frozen=True)
class _Image:
    """`scales` are each level's pixel size, in units that are `units` µm long."""

    name: str
    planes: list[Plane]
    scales: list[Pair]
    units: Pair
    channels: list[dict[str, Any]]

    @classmethod
    def of(cls, file: str, group: Any) -> _Image:
        attributes = _attributes(group)
        if "multiscales" not in attributes:
            raise SlideError(f"{file}: this Zarr store is no OME-Zarr image. Give the group that has `multiscales`.")
        pyramid = attributes["multiscales"][0]
        axes = "".join(axis["name"][0].upper() for axis in pyramid["axes"])
        x, y = axes.index("X"), axes.index("Y")

        def scale(owner: dict[str, Any]) -> Pair:
            steps = [step["scale"] for step in owner.get("coordinateTransformations", []) if step["type"] == "scale"]
            return (steps[0][x], steps[0][y]) if steps else (1, 1)

        unit_x, unit_y = (microns(pyramid["axes"][axis].get("unit")) for axis in (x, y))
        return cls(
            name=str(pyramid.get("name")),
            planes=[Plane(group[dataset["path"]], axes) for dataset in pyramid["datasets"]],
            scales=[scale(dataset) for dataset in pyramid["datasets"]],
            units=(unit_x * scale(pyramid)[0], unit_y * scale(pyramid)[1]),
            channels=attributes.get("omero", {}).get("channels", []),
        )

    @property
    def mpp(self) -> Pair:
        return self.scales[0][0] * self.units[0], self.scales[0][1] * self.units[1]

    @property
    def picture(self) -> Picture:
        return Picture(self.name, self.planes[0].size("X") * self.planes[0].size("Y"), self.mpp[0])


def open_ngff(path: Path) -> Slide:
    root: Any = zarr.open_group(path, mode="r")
    is_collection = "bioformats2raw.layout" in _attributes(root)
    groups = [group for key, group in sorted(root.groups()) if key.isdigit()] if is_collection else []
    images = [_Image.of(path.name, group) for group in groups or [root]]
    image, *others = sorted(images, key=lambda image: -image.picture.pixels)
    check_one_scene(path.name, image.picture, [other.picture for other in others])
    image.planes[0].check(path.name)

    colours = [str(channel.get("color")).upper() for channel in image.channels]
    names = [COLOURS.get(colour, str(each.get("label"))) for colour, each in zip(colours, image.channels, strict=True)]
    order = colour_order(path.name, names) if names else [0, 1, 2]
    to_rgb = samples.flatten if order == [0, 1, 2] else lambda pixels: pixels[..., order]
    white, (first_x, first_y) = white_in(image.planes), image.scales[0]
    stored = [
        replace(plane.stored(white, to_rgb), scale=(x / first_x, y / first_y) if first_x and first_y else None)
        for plane, (x, y) in zip(image.planes, image.scales, strict=True)
    ]
    slide, _ = slide_from(path.name, "ome-zarr", stored)
    slide.mpp, slide.plane = image.mpp, image.planes[0].size("Z") // 2
    if white not in (255, 65535):
        slide.corrections.add(MISREAD_SAMPLES)
    return slide
