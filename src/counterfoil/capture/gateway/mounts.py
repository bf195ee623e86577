"""A gateway's addresses. They are /gateway/TOKEN/MOUNT, where each mount stands for one destination."""

from collections.abc import Mapping

from yarl import URL

from counterfoil.capture.gateway.destinations import Destination, Provider
from counterfoil.capture.listener import is_token

ROUTE = "gateway"


class Mounts:
    def __init__(self, token: str, destinations: Mapping[str, Destination]) -> None:
        self.token = token
        self._destinations = {variable.lower(): destination for variable, destination in destinations.items()}

    def variables(self, address: str) -> dict[str, str]:
        """The environment that points an agent at the gateway, when it listens on `address`."""
        return {
            mount.upper(): f"{address}/{ROUTE}/{self.token}/{mount}{_version_suffix(destination)}"
            for mount, destination in self._destinations.items()
        }

    def find(self, raw_path: str) -> tuple[Destination, str] | None:
        """The destination that a request is for, and the path beneath it. None without the token."""
        _, _, token, mount, rest = (*raw_path.split("/", 4), "", "", "")[:5]
        destination = self._destinations.get(mount)
        return (destination, f"/{rest}") if destination and is_token(token, self.token) else None


def onward_url(destination: Destination, path: str, query: str) -> URL:
    """The destination's own host always stands, whatever the path holds."""
    base = URL(destination.address)
    return URL.build(
        scheme=base.scheme,
        authority=base.raw_authority,
        path=base.raw_path.rstrip("/").removesuffix(_version_suffix(destination)) + path,
        query_string="&".join(filter(None, (base.raw_query_string, query))),
        encoded=True,
    )


def _version_suffix(destination: Destination) -> str:
    # OpenAI's base URLs end in the version, and some clients add it where it is missing.
    return (
        "/v1"
        if destination.provider == Provider.OPENAI and URL(destination.address).path.endswith("/v1")
        else ""
    )
