"""Where an agent would have sent its model calls without us."""

import io
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from counterfoil import addresses, files, jsonio
from counterfoil.model.errors import BadInput, CannotSupervise

ANTHROPIC_API = "https://api.anthropic.com"
OPENAI_API = "https://api.openai.com/v1"


class Provider(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"


class Destination(NamedTuple):
    """`doubt` says why the address may be the wrong one. Nothing is then sent to it."""

    provider: Provider
    address: str
    doubt: str | None = None


# Frameworks such as LangChain and LiteLLM prefer these to the SDKs' own variables.
_OTHER_VARIABLES = {
    "OPENAI_API_BASE": Provider.OPENAI,
    "ANTHROPIC_API_BASE": Provider.ANTHROPIC,
    "ANTHROPIC_API_URL": Provider.ANTHROPIC,
}


def find_destinations(environment: Mapping[str, str], folder: Path) -> dict[str, Destination]:
    """Each variable that must be pointed at the gateway, with the address that it stands for."""
    defaults = {
        "ANTHROPIC_BASE_URL": Destination(Provider.ANTHROPIC, _profile_address(environment) or ANTHROPIC_API),
        "OPENAI_BASE_URL": Destination(Provider.OPENAI, OPENAI_API),
    }
    found = {}
    for variable, default in defaults.items():
        if environment.get(variable):
            found[variable] = destination(default.provider, variable, environment[variable])
        else:
            found[variable] = default._replace(doubt=_dotenv_doubt(variable, default.address, folder))
    for variable, provider in _OTHER_VARIABLES.items():
        if environment.get(variable):
            found[variable] = destination(provider, variable, environment[variable])
    return found


def destination(provider: Provider, variable: str, address: str) -> Destination:
    address = address.strip().rstrip("/")
    if addresses.is_address(address):
        return Destination(provider, address)
    # The value is not shown, as it may hold a password.
    raise CannotSupervise(f"{variable} is not an http:// or https:// address. Correct it, or unset it.")


def _profile_address(environment: Mapping[str, str]) -> str | None:
    """The base URL of the Anthropic SDK's profile, which applies when no key is given."""
    if environment.get("ANTHROPIC_API_KEY") or environment.get("ANTHROPIC_AUTH_TOKEN"):
        return None
    profile = environment.get("ANTHROPIC_PROFILE")
    if not profile and environment.get("ANTHROPIC_FEDERATION_RULE_ID"):
        return None
    folder = Path(
        environment.get("ANTHROPIC_CONFIG_DIR") or Path(environment.get("HOME", ""), ".config/anthropic")
    )
    profile = profile or _text_if_any(folder / "active_config").strip() or "default"
    path = folder / "configs" / f"{profile}.json"
    address = jsonio.as_text((jsonio.loads_object(_text_if_any(path)) or {}).get("base_url"))
    return destination(Provider.ANTHROPIC, f"base_url in {path}", address).address if address else None


def _dotenv_doubt(variable: str, default: str, folder: Path) -> str | None:
    """Our variable would hide a .env file's, and send its key to a provider that it is not for."""
    path = next(
        (parent / ".env" for parent in (folder, *folder.parents) if (parent / ".env").is_file()), None
    )
    if path is None or variable not in (text := _text_if_any(path)):
        return None
    from dotenv.parser import parse_stream

    values = [binding.value for binding in parse_stream(io.StringIO(text)) if binding.key == variable]
    if not values or (values[-1] or default).rstrip("/") == default:
        return None
    return (
        f"{path} sets {variable}, and Counterfoil cannot tell whether the agent reads that file. "
        f"Export {variable} with the address to use, and run again."
    )


def _text_if_any(path: Path) -> str:
    try:
        return files.read_text(path)
    except BadInput:
        return ""
