"""Round numbers for an axis."""

from math import ceil, floor, log10

STEPS = (1, 2, 2.5, 5, 10, 20)


def ticks(low: float, high: float, most: int = 5) -> list[float]:
    """Even steps from `low` or below to `high` or above, with at most `most` intervals.

    Not matplotlib's: importing its locator takes each process 50 ms, twice as long as drawing a small slide's pictures.
    """
    high = max(high, low + 0.01)
    power = 10.0 ** floor(log10((high - low) / most))
    step = next(step * power for step in STEPS if ceil(high / (step * power)) - floor(low / (step * power)) <= most)
    return [round(count * step, 9) for count in range(floor(low / step), ceil(high / step) + 1)]
