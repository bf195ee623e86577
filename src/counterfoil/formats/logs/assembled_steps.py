"""A log's acts and results as the entries of steps: numbered, linked and priced."""

import functools

from counterfoil import jsonio
from counterfoil.formats.logs.charges import SLOT_US, Pricer
from counterfoil.formats.logs.earlier import Earlier, Settlement
from counterfoil.formats.logs.happenings import Act, Result
from counterfoil.formats.logs.naming import Names, request_of
from counterfoil.formats.logs.values import content_of
from counterfoil.model.content import Content, Draft
from counterfoil.model.entries import IMPORTED_API, Charge, ModelIntent, StepOpened, StepSettled
from counterfoil.model.pricing import Billing
from counterfoil.model.vocabulary import Kind, StepCode, StepStatus
from counterfoil.spilling import SpillingMap

_IMPORTED_CALL = ModelIntent(IMPORTED_API, Billing.BILLED)
_LLM, _ACTIONS = Kind.LLM.value, (Kind.TOOL_CALL, Kind.SCRIPT)
_UNCHARGED = (StepStatus.ERROR, StepStatus.DENIED)


class Steps:
    """Appends to `drafts`. A step that the run already holds adds nothing, unless its log now says more of it."""

    def __init__(self, drafts: list[Draft], names: Names, pricer: Pricer, earlier: Earlier) -> None:
        self._drafts, self._names, self._pricer, self._earlier = drafts, names, pricer, earlier
        self._indexes = earlier.index_by_request
        self._stored = self.count = earlier.steps
        self._read_again = bytearray(self._stored)
        # By index: the model, and the time to price it at.
        self._model_calls: SpillingMap[int, tuple[str, int | None]] = SpillingMap()
        self._unsettled = earlier.unsettled
        self._corrections: dict[int, Draft] = {}
        self._last_slot: int | None = None
        self.latest_at = 0
        # A key comes again soon, in a link or a result.
        self._request_of = functools.lru_cache(maxsize=256)(request_of)

    @property
    def added(self) -> int:
        return self.count - self._stored

    @property
    def covers_stored(self) -> bool:
        """False for an older copy of the log, which must not undo what a newer one said."""
        return 0 not in self._read_again

    def open(self, act: Act, stand_ins: dict[str, str]) -> None:
        """`stand_ins` replace the call ids that are no plain identifiers."""
        request, names, at = self._request_of(act.key), self._names, act.at
        if at is not None:
            self._last_slot, self.latest_at = at - at % SLOT_US, max(at, self.latest_at)
        is_model_call = act.kind == _LLM or (act.result is not None and act.result.served is not None)
        if (index := self._indexes.get(request)) is None:
            index, self.count = self.count, self.count + 1
            opened = StepOpened(
                names.word(act.kind),
                names.name(act.name),
                request,
                parent=None if act.parent is None else self._indexes.get(self._request_of(act.parent)),
                caused_by=None
                if act.caused_by is None
                else self._indexes.get(self._request_of(act.caused_by)),
                subagent=act.subagent and names.word(act.subagent),
                call_id=stand_ins.get(act.call_id, act.call_id) if act.call_id else None,
                at=at,
                model=_IMPORTED_CALL if is_model_call else None,
                facts=names.facts(act.facts) if act.facts else act.facts,
            )
            contents = {} if act.input is None else {"input": content_of(act.input)}
            if act.kept is not None:
                contents["kept"] = Content(jsonio.dumps(act.kept))
            self._drafts.append(Draft(opened, index, contents))
            self._indexes.put(request, index)
            self._unsettled[index] = act.kind
        elif index < self._stored and not self._read_again[index]:
            self._read_again[index] = True
        else:
            return
        if is_model_call:
            self._model_calls.put(index, (act.name, self._last_slot))
        if act.result is not None:
            self._settle(index, act.result)

    def settle(self, result: Result) -> None:
        index = self._indexes.get(self._request_of(result.key))
        if index is not None and (index >= self._stored or self._read_again[index]):
            self._settle(index, result)

    def finish(self) -> None:
        covers_stored = self.covers_stored
        for index, draft in self._corrections.items():
            if covers_stored or self._earlier.settlement(index) is None:
                self._unsettled.pop(index, None)
                erased = index in self._earlier.erased_steps
                self._drafts.append(Draft(draft.body, index) if erased else draft)
        for index, kind in self._unsettled.items():
            status = StepStatus.IN_DOUBT if kind in _ACTIONS else StepStatus.INTERRUPTED
            charge = None if self._model_calls.get(index) is None else Charge()
            self._drafts.append(Draft(StepSettled(status, StepCode.NOT_LOGGED, charge=charge), index))

    def _settle(self, index: int, result: Result) -> None:
        names, charge = self._names, None
        if result.at is not None and result.at > self.latest_at:
            self.latest_at = result.at
        if (call := self._model_calls.get(index)) is not None:
            if result.served is not None:
                model, slot = call
                charge = self._pricer.charge(model, result.served, slot or result.at)
            elif result.status not in _UNCHARGED:
                charge = Charge()
        settled = StepSettled(
            names.word(result.status),
            result.code and names.word(result.code),
            result.denied_by and names.word(result.denied_by),
            charge,
            names.facts(result.facts) if result.facts else result.facts,
            result.at,
        )
        output = None if result.output is None else content_of(result.output)
        draft = Draft(settled, index, {} if output is None else {"output": output})
        if index >= self._stored:
            self._unsettled.pop(index, None)
            self._drafts.append(draft)
            return
        # Only a step's last result counts, so a correction waits for the log's end.
        stored, size = self._earlier.settlement(index), 0 if output is None else len(output.data)
        if stored is None or Settlement.of(
            settled, 0 if index in self._earlier.erased_steps else size
        ).improves_on(stored):
            self._corrections[index] = draft
        else:
            self._corrections.pop(index, None)
