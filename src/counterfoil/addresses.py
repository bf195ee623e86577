"""Which web addresses are taken. It loads no HTTP library, since an agent's start waits for it."""

import re
from urllib.parse import urlsplit

_AUTHORITY = re.compile(r"(?:[^][\\]*@)?(?:\[[0-9A-Fa-f:.]+(?:%[\w.-]+)?\]|[\w.-]+)(?::[0-9]*)?")


def is_address(url: str) -> bool:
    """Whether it is http:// or https://, with a host that every HTTP library here reads alike and can look up."""
    try:
        parts = urlsplit(url)
        if b"xn--" in (parts.hostname or "").encode("idna") or not url.isascii():
            # Only yarl can say whether it takes an international name. It is slow to import.
            from yarl import URL

            _ = URL(url).host
        is_plain = url.isprintable() and _AUTHORITY.fullmatch(parts.netloc) is not None
        return is_plain and parts.scheme in ("http", "https") and parts.port != 0
    except (ValueError, IndexError):
        return False
