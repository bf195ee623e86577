"""An imported run keeps its source, so that what we do not model survives and can be exported again."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from counterfoil import jsonio
from counterfoil.formats.prp.reducer import joined
from counterfoil.formats.prp.validation import check_command, check_fixture, misnumbered
from counterfoil.formats.prp.words import RESULT
from counterfoil.jsonio import JsonObject, as_text
from counterfoil.masking import Masker
from counterfoil.model.content import SOURCE_ROLE
from counterfoil.model.state import Run

FORMAT = "paperclip.prp.v1"
_CHUNK_BYTES = 2**20
_UNKNOWN = "unknown"
_ABILITIES = ("steer", "interrupt", "resume", "runtimeRequests", "structuredResult", "typedEvents")


def chunks(head: JsonObject, events: list[JsonObject]) -> Iterator[bytes]:
    """JSON payloads: the `head`, which is a `fixture` less its events or else a `stream`, then arrays of events."""
    yield jsonio.dumps(head)
    held, size = [], 0
    for position, event in enumerate(events, 1):
        held.append(jsonio.dumps(event))
        size += len(held[-1])
        if size >= _CHUNK_BYTES or position == len(events):
            yield b"[%s]" % b",".join(held)
            held, size = [], 0


def mask_across_deltas(events: list[JsonObject], masker: Masker) -> None:
    """No one delta shows a secret that came in several. Such an item's first delta gets all its text, masked."""
    deltas: dict[str | None, dict[str, list[JsonObject]]] = defaultdict(lambda: defaultdict(list))
    for event in events:
        if event["eventType"] == "item.delta" and as_text(event["payload"].get("text")):
            deltas[event.get("itemId")][event["sourceEventId"]].append(event["payload"])
    for by_event in deltas.values():
        whole = joined([copies[0]["text"] for copies in by_event.values()])
        masked, secrets_found = masker.mask(whole.encode(errors="surrogatepass"))
        for position, copies in enumerate(by_event.values() if secrets_found else ()):
            for payload in copies:
                payload["text"] = "" if position else masked.decode(errors="replace")


def source_fixture(run: Run, read_content: Callable[[str], bytes]) -> JsonObject | None:
    """The fixture that `run` was imported from, or one built around its stream, with any secret masked.

    None for any other run, if the content is gone, or if the events do not make a valid fixture.
    """
    digests = [ref.digest for _, role, ref in run.payload_refs() if role == SOURCE_ROLE]
    if run.imported != FORMAT or run.erased.intersection(digests):
        return None
    try:
        head, *parts = (jsonio.loads(read_content(digest)) for digest in digests)
        events = [event for part in parts for event in part]
        fixture = head["fixture"] if "fixture" in head else _around(head["stream"], events)
        fixture["events"] = events
    except (ValueError, LookupError, TypeError):
        return None
    return None if check_fixture(fixture) else jsonio.as_object(fixture)


def _around(stream: JsonObject, events: list[JsonObject]) -> JsonObject:
    identity, capabilities = stream["identity"], stream["capabilities"]
    description = "Built by Counterfoil around an imported stream of events."
    if "schema" not in identity:
        description += " The stream gave no whole identity, so some ids are `unknown`."
        unknown = ("companyId", "issueId", "environmentLeaseId", "normalizedSessionId", "driverSessionId")
        runners = (event["sourceInstanceId"] for event in events if event["sourceKind"] == "runner")
        stand_ins = dict.fromkeys(unknown, _UNKNOWN) | {"runnerInstanceId": next(runners, _UNKNOWN)}
        identity = {"schema": "paperclip.prp.identity.v1", **stand_ins, **identity}
    if capabilities is None:
        description += " It gave no capabilities, so none is claimed."
        capabilities = {
            "schema": "paperclip.prp.capabilities.v1",
            "sessionReusePolicy": "new_per_run",
            "driver": {"kind": _UNKNOWN, "version": _UNKNOWN},
            **dict.fromkeys(_ABILITIES, False),
        }
    commands = list(
        {each["commandId"]: each for each in stream["messages"] if not check_command(each)}.values()
    )
    return {
        "schema": "paperclip.prp.fixture.v1",
        "fixtureVersion": 1,
        "protocolVersion": 1,
        "name": identity["runId"][:120],
        "description": description,
        "identity": identity,
        "capabilities": capabilities,
        "commands": [] if any(misnumbered(commands)) else commands,
        "events": events,
        "result": next((event["payload"] for event in events if event["eventType"] == RESULT), None),
    }
