"""The colours of everything that is drawn over a slide. Those of one legend stay apart for colour-blind eyes.

The batch's page reads them in the command's own process, so nothing heavy is imported at the top.
"""

from collections.abc import Sequence

# (red, green, blue)
Colour = tuple[int, int, int]

# After Okabe and Ito, brightened to stand out from dark nuclei.
ORANGE, SKY, GREEN, YELLOW = (255, 160, 0), (70, 205, 255), (0, 175, 120), (255, 245, 70)
BLUE, VERMILION, PINK, WHITE, BLACK = (20, 100, 255), (213, 60, 0), (225, 130, 190), (255, 255, 255), (20, 20, 20)

NUCLEUS = (60, 245, 130)
UNKNOWN = (150, 150, 150)
TYPES = {"epithelial": ORANGE, "immune": SKY, "stromal": GREEN, "other": WHITE}
SPARE = (YELLOW, BLUE, VERMILION, PINK, BLACK, *TYPES.values())
POSITIVITY = {"Negative": SKY, "1+": YELLOW, "2+": ORANGE, "3+": VERMILION}
HIT, MISS, FALSE = WHITE, SKY, ORANGE

REGION, HOT_SPOT = BLUE, BLACK
GLASS, OUTSIDE, PEN, UNREADABLE = (120, 130, 145), (215, 219, 226), ORANGE, VERMILION


def type_colours(names: Sequence[str]) -> list[Colour]:
    """A colour for each of a model's types. They repeat beyond nine."""
    taken = [TYPES[name] for name in names if name in TYPES]
    free = [colour for colour in SPARE if colour not in taken]
    own = [name for name in names if name not in TYPES]
    return [TYPES.get(name) or free[own.index(name) % len(free)] for name in names]


def ramp(steps: int) -> list[Colour]:
    """Viridis, from dark to light, for maps."""
    import cv2
    import numpy as np

    levels = np.linspace(0, 255, steps).round().astype(np.uint8)
    bgr = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS).reshape(-1, 3)
    return [(red, green, blue) for blue, green, red in bgr.tolist()]


def bright_ramp(steps: int) -> list[Colour]:
    """From blue to orange, for outlines. The dark half of viridis would be lost on haematoxylin."""
    import numpy as np

    stops = np.array([(40, 130, 255), SKY, (240, 255, 240), YELLOW, (255, 125, 0)])
    channels = [np.interp(np.linspace(0, len(stops) - 1, steps), range(len(stops)), each) for each in stops.T]
    return [(red, green, blue) for red, green, blue in np.rint(channels).astype(int).T.tolist()]


def css(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"
