"""What a server's reply, or the lack of one, says of a call."""

from counterfoil import jsonio
from counterfoil.formats.mcp import messages
from counterfoil.gate.requests import Outcome
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.content import Content
from counterfoil.model.effects import HEARD
from counterfoil.model.vocabulary import StepCode, StepStatus


def outcome_of(reply: JsonObject, is_effect: bool, *, heard_late: bool) -> Outcome:
    """`heard_late` says that the client gets this reply, even if the call was in doubt meanwhile."""
    status, code = _verdict(reply, is_effect)
    output = Content(jsonio.dumps(reply.get("error") or reply.get("result")), needed=is_effect)
    return Outcome(
        status=status,
        code=code,
        first_hand=True,
        facts={HEARD: True} if heard_late else {},
        contents={"output": output},
    )


def without_reply(is_effect: bool, code: str) -> Outcome:
    return Outcome(
        status=StepStatus.IN_DOUBT if is_effect else StepStatus.INTERRUPTED, code=code, first_hand=True
    )


def _verdict(reply: JsonObject, is_effect: bool) -> tuple[str, str | None]:
    if reply.get("error") is not None:
        error = as_object(reply["error"])
        if is_effect and messages.tells_of_lost_reply(error):
            return StepStatus.IN_DOUBT, "no_reply"
        return StepStatus.ERROR, f"jsonrpc_{error.get('code')}"
    result = as_object(reply.get("result"))
    if messages.asks_for_input(result):
        return StepStatus.INTERRUPTED, StepCode.INPUT_REQUIRED
    return (StepStatus.ERROR if result.get("isError") is True else StepStatus.OK), None
