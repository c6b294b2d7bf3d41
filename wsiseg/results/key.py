"""The scale bar and the legend of an overlay."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wsiseg.results.colours import BLACK, WHITE, Colour

SMALLEST_PICTURE_PX = 320


@dataclass
class Key:
    """With a `span` of values, `ramp` has the colours from its low end to its high one."""

    title: str = ""
    marks: dict[str, Colour] = field(default_factory=dict)
    span: tuple[float, float] | None = None
    ramp: Sequence[Colour] = ()


def scale_bar(longest_um: float) -> tuple[float, str]:
    """(the longest round length that fits, in µm; its label)"""
    power = 10.0 ** np.floor(np.log10(longest_um))
    um = float(max(step for step in (1, 2, 5) if step * power <= longest_um * 1.000001) * power)
    return um, f"{um / 1000:g} mm" if um >= 1000 else f"{um:g} µm"


def span_ends(span: tuple[float, float]) -> list[str]:
    return [f"{end:,g}" for end in span]


def draw_key(image: Image.Image, key: Key, um_per_px: float) -> None:
    """Draw in the lower corners, unless the picture is too small to spare them."""
    if min(image.size) < SMALLEST_PICTURE_PX:
        return
    # Pillow's own font has no µ.
    import matplotlib

    unit = max(max(image.size) // 64, 11)
    draw = ImageDraw.Draw(image)
    draw.font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), unit)
    bottom = image.height - unit
    um, label = scale_bar(image.width * um_per_px / 5)
    length = um / um_per_px
    draw.rounded_rectangle((unit, bottom - 3 * unit, 3 * unit + length, bottom), unit / 2, WHITE)
    draw.rectangle((2 * unit, bottom - unit, 2 * unit + length - 1, bottom - 0.7 * unit), BLACK)
    draw.text((2 * unit + length / 2, bottom - 1.5 * unit), label, BLACK, anchor="ms")
    if key.title or key.marks:
        _draw_legend(draw, key, image.width - unit, bottom, unit)


def _draw_legend(draw: ImageDraw.ImageDraw, key: Key, right: int, bottom: int, unit: int) -> None:
    line, lines = 1.5 * unit, bool(key.title) + 2 * bool(key.span) + len(key.marks)
    width = max(draw.textlength(key.title), 8 * unit, *(line + draw.textlength(label) for label in key.marks))
    left, top = right - unit - width, bottom - unit / 2 - lines * line
    draw.rounded_rectangle((left - unit, top - unit, right, bottom), unit / 2, WHITE)
    if key.title:
        draw.text((left, top), key.title, BLACK)
        top += line
    if key.span:
        for index, colour in enumerate(key.ramp):
            draw.rectangle((left + width * index / len(key.ramp), top, left + width, top + unit), colour)
        for x, end, anchor in zip((left, left + width), span_ends(key.span), ("la", "ra"), strict=True):
            draw.text((x, top + line), end, BLACK, anchor=anchor)
        top += 2 * line
    for label, colour in key.marks.items():
        draw.ellipse((left, top, left + unit, top + unit), colour, BLACK)
        draw.text((left + line, top), label, BLACK)
        top += line
