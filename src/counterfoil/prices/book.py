"""One place to ask for a model's price: the user's file first, then the table."""

import functools
import importlib
from datetime import UTC, datetime
from pathlib import Path

from counterfoil.prices.listing import Listing
from counterfoil.prices.overrides import read_overrides

_MODEL_CHARACTERS_MAX = 200
_SECONDS_PER_MINUTE = 60


class PriceBook:
    def __init__(self, override_files: list[Path]) -> None:
        """A later file wins over an earlier one."""
        self._overrides: dict[str, Listing] = {}
        for path in override_files:
            self._overrides |= read_overrides(path)

    def warm_up(self) -> None:
        """Load the table, which takes a few tenths of a second."""
        importlib.import_module("counterfoil.prices.table").get_snapshot()

    def look_up(self, model: str, tier: str | None, address: str, now_s: int) -> Listing | None:
        if (listing := self._overrides.get(model.lower())) is not None:
            return listing
        if len(model) > _MODEL_CHARACTERS_MAX:
            return None
        return _listed(model, tier, address, now_s - now_s % _SECONDS_PER_MINUTE)


# Keyed by the minute, because some prices depend on the date or the time of day.
@functools.lru_cache(maxsize=256)
def _listed(model: str, tier: str | None, address: str, minute_s: int) -> Listing | None:
    from counterfoil.prices import table

    return table.look_up(model, tier, address, datetime.fromtimestamp(minute_s, UTC))
