"""The home's Merkle log, and what its witnesses have cosigned."""

from collections.abc import Iterable, Iterator

from counterfoil.jsonio import JsonObject
from counterfoil.views import text


def document(
    key: str, size: int, root: bytes, witnesses: Iterable[tuple[str, str, int, str | None]]
) -> JsonObject:
    listed = [dict(zip(("key", "url", "size", "refusal"), each, strict=True)) for each in witnesses]
    return {"key": key, "size": size, "root": root.hex(), "witnesses": listed}


def render(log: JsonObject) -> Iterator[str]:
    yield text.field("Key", text.line(log["key"]))
    yield text.field("Size", _leaves(log["size"]))
    for each in log["witnesses"]:
        name = each["key"].partition("+")[0]
        yield text.field("Witness", text.line(f"{name} at {each['url']} {_standing(each, log['size'])}"))
    if not log["witnesses"]:
        yield text.field("Witness", "none. `counterfoil log add-witness` adds one.")


def submission(witness: str, size: int, refusal: str | None, problem: str | None) -> str:
    """`refusal` says what the witness has done, as in "has cosigned a longer log"."""
    if refusal is not None:
        return text.line(f"{witness} refused: it {refusal}.")
    if problem is not None:
        return text.line(f"{witness} has not cosigned. {problem}")
    return text.line(f"{witness} cosigned {_leaves(size)}.")


def _standing(witness: JsonObject, size: int) -> str:
    if witness["refusal"]:
        return f"refused it ({witness['refusal']})"
    if witness["size"] == size:
        return "has cosigned all of it"
    return f"has cosigned {witness['size']:,}; the rest is not yet witnessed"


def _leaves(count: int) -> str:
    return text.counted(count, "leaf", "leaves")
