"""How DAB is graded. The command's own process reads this, so it imports nothing heavy."""

from dataclasses import dataclass

from wsiseg.settings import DabIn, DabThresholds


@dataclass(frozen=True)
class Grading:
    """The optical densities at which grades 1, 2 and 3 begin, and where DAB is read."""

    thresholds: DabThresholds
    place: DabIn

    @property
    def column(self) -> str:
        return "dab_mean" if self.place == "nucleus" else "dab_ring_mean"

    def __str__(self) -> str:
        return f"DAB {', '.join(f'{each:g}' for each in self.thresholds)} in the {self.place}"
