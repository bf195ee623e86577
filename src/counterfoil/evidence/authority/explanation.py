"""The answer to "who allowed this?"."""

from typing import NamedTuple

from counterfoil.evidence.authority.chains import Judged, Standing, weakest


class Explanation(NamedTuple):
    chain: list[Judged]
    # For each hop, the ways in which the action went beyond it.
    excesses: list[list[str]]
    record_is_intact: bool = True
    arguments_known: bool = True

    @property
    def standing(self) -> Standing:
        return weakest(judged.standing for judged in self.chain) if self.record_is_intact else Standing.BROKEN
