"""Leaves out of a log what another run already holds, so that each step is counted once."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from counterfoil.formats.logs.happenings import Act, Finished, Happening, NotUnderstood, Result, Session
from counterfoil.spilling import SpillingMap


class Supervised(NamedTuple):
    """A live run: the sessions that it noted, and from when to when each of its attempts watched them."""

    sessions: list[str]
    spans: list[tuple[int, int]]

    def watched(self, at: int) -> bool:
        return any(start <= at <= end for start, end in self.spans)


def claim_of(shared: str) -> int:
    """64 bits, so among ten million steps two collide in about one home of 400,000."""
    digest = hashlib.blake2b(shared.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


class Sharing:
    def __init__(
        self,
        run_id: str,
        session: Session,
        holders: Callable[[Sequence[int]], dict[int, str]],
        supervised: Mapping[str, Supervised],
    ) -> None:
        self._run_id, self._session, self._holders, self._supervised = run_id, session, holders, supervised
        self._watchers = {run: live for run, live in supervised.items() if session.own_id in live.sessions}
        # How many steps were left to each other run.
        self.held: Counter[str] = Counter()
        # For live runs: what the log calls the steps that they hold, by which a fork's copies will be known.
        self.their_claims: dict[str, list[int]] = defaultdict(list)
        self._holder_by_key: SpillingMap[str, str] = SpillingMap()
        self._last_holder: str | None = None
        self._has_own = False

    def own(self, chunk: Sequence[Happening]) -> tuple[list[Happening], list[int]]:
        """What is this run's to store, with the claims that it makes by storing it."""
        claims = self._claims(chunk)
        holders = self._holders(list(claims.values())) if claims else {}
        if not (holders or self._watchers or self.held):
            self._has_own = self._has_own or any(type(each) is Act for each in chunk)
            return list(chunk), list(claims.values())
        copied = [place for place, claim in claims.items() if holders.get(claim) in self._supervised]
        kept, new_claims = [], []
        for place, each in enumerate(chunk):
            claim = claims.get(place)
            holder = None if claim is None else holders.get(claim)
            if isinstance(each, Act):
                if holder is None:
                    forked_from = holders[claims[copied[-1]]] if copied and place < copied[-1] else None
                    if (holder := self._unclaimed_holder(each, forked_from)) and claim is not None:
                        self.their_claims[holder].append(claim)
                if self._is_left_out(each, holder):
                    continue
            elif self._belongs_elsewhere(each, holder):
                continue
            kept.append(each)
            if claim is not None and holder is None:
                new_claims.append(claim)
        return kept, new_claims

    def _claims(self, chunk: Sequence[Happening]) -> dict[int, int]:
        claims = {}
        for place, each in enumerate(chunk):
            if type(each) is Act:
                if each.shared is not None:
                    claims[place] = claim_of(each.shared)
            elif type(each) is NotUnderstood:
                # No other run can hold it. The claim tells the next import of this log that it is stored.
                claims[place] = claim_of(f"{self._run_id}\n{each.key}")
        return claims

    def _unclaimed_holder(self, act: Act, forked_from: str | None) -> str | None:
        """`forked_from` is a live run that holds a later step of this log, which is therefore still in a copy."""
        watchers = self._watchers | ({forked_from: self._supervised[forked_from]} if forked_from else {})
        if act.at is not None:
            if found := next((run for run, live in watchers.items() if live.watched(act.at)), None):
                return found
        elif watchers and (self._last_holder in watchers or not (self._has_own or self.held)):
            return self._last_holder or next(iter(watchers))
        if act.shared is not None:
            return None
        links = (self._holder_by_key.get(key) for key in (act.caused_by, act.parent) if key is not None)
        return next(filter(None, links), None)

    def _is_left_out(self, act: Act, holder: str | None) -> bool:
        if holder is None or holder == self._run_id:
            self._last_holder, self._has_own = None, True
            return False
        if self._holder_by_key.get(act.key) is None:
            self._holder_by_key.put(act.key, holder)
            self.held[holder] += 1
        if not self._has_own:
            # The run begins with its own first step.
            self._session.at = None
        self._last_holder = holder
        return True

    def _belongs_elsewhere(self, each: Happening, holder: str | None) -> bool:
        """A plan, a claim or an unknown record goes with the step before it."""
        if isinstance(each, NotUnderstood) and holder is not None:
            return True
        return self._last_holder is not None and not isinstance(each, Result | Finished)
