"""Finds recognisable secrets and replaces each with a visible mark, before anything is stored.

It works on bytes that may be JSON, so no match ends inside an escape or takes a bare quote.
RE2 keeps the time linear in what an agent prints.
"""

import hashlib
import json
import re
from collections.abc import Mapping

import re2

# A JSON escape such as \n ends in a letter, so a word boundary would miss what follows it.
_START = r"(?:^|[^A-Za-z0-9_+/-]|\\[nrt])"
_QUOTE = r"""(?:\\*"|')"""
_TOKEN = "[A-Za-z0-9_-]"
# Not a reference such as $TOKEN, <token> or {token}, a mark of ours, or what follows a JSON string's end.
_VALUE = r"""[^\s"'\\$<{\[(*,:\]}-][^\s"'\\]{5,}"""
_SECRET_WORD = (
    "(?i:password|passwd|passphrase|secret|api[_-]?key|(?:secret|access|private)[_-]?key"
    "|(?:access|refresh|auth|api|session|bearer)[_-]?token)"
)

# (kind, what must come before, the secret itself)
_SHAPES = (
    (
        "private-key",
        "-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----",
        r"(?:[A-Za-z0-9+/=:,\s]|-[A-Za-z0-9]|\\+[nrt/]){32,}",
    ),
    ("anthropic-key", "", f"sk-ant-{_TOKEN}{{16,}}"),
    ("api-key", _START, f"sk-{_TOKEN}{{20,}}"),
    ("stripe-key", _START, "(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    ("github-token", "", "(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{30,})"),
    ("gitlab-token", "", f"glpat-{_TOKEN}{{20,}}"),
    ("slack-token", "", "xox[abeprs]-[A-Za-z0-9-]{10,}"),
    ("slack-webhook", r"hooks\.slack\.com/services/", "[A-Za-z0-9/]{20,}"),
    ("aws-key-id", _START, "(?:AKIA|ASIA)[A-Z0-9]{16}"),
    ("google-key", _START, rf"(?:AIza|ya29\.){_TOKEN}{{30,}}"),
    ("registry-token", _START, f"(?:(?:npm|hf)_[A-Za-z0-9]{{30,}}|pypi-AgE{_TOKEN}{{30,}})"),
    ("jwt", _START, rf"eyJ{_TOKEN}{{8,}}\.eyJ{_TOKEN}{{8,}}\.{_TOKEN}{{8,}}"),
    ("url-password", r"""://[^\s"'\\/:@]*:""", r"""[^\s"'\\/@$<{\[][^\s"'\\/@]*""", "@"),
    ("authorization", f"(?i:authorization){_QUOTE}?: *{_QUOTE}?(?i:bearer|basic|token) +", _VALUE),
    ("credential", "(?i:x-api-key|x-auth-token|private-token): +", _VALUE),
    ("credential", f"{_SECRET_WORD}{_QUOTE}? *[=:] *{_QUOTE}", _VALUE),
    ("credential", "(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|_KEY|APIKEY)(?:=|: +)" + f"{_QUOTE}?", _VALUE),
    ("credential", "(?i:aws_secret_access_key|aws_session_token) *= *", _VALUE),
    ("credential", f"[?&](?:{_SECRET_WORD}|token|key)=", r"[A-Za-z0-9._~%+/-]{8,}"),
    ("credential", f'--(?:{_SECRET_WORD}|token)(?:=| |",")', _VALUE),
)

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:KEY|APIKEY|TOKEN|SECRET|CREDENTIALS?|PAT|PASS)(?:_|$)|PASSWORD|PASSWD|PASSPHRASE",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(r"_(?:FILE|PATH|DIR|URL|NAME|TYPE|HELPER|DESCRIPTOR|MS)$", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[A-Za-z0-9_.:/@\[\]+-]{1,160}")

# A shorter value would also match ordinary words.
KNOWN_SECRET_BYTES_MIN = 8
KNOWN_SECRETS_MAX = 1000


def _compile() -> "re2._Regexp":
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 64 * 2**20
    shapes = (f"{before}({secret}){''.join(after)}" for _, before, secret, *after in _SHAPES)
    return re2.compile("|".join(shapes).encode(), options)


class Masker:
    """Masks secrets by their shape, and by their exact value once it has learnt one."""

    def __init__(self) -> None:
        self._shapes = _compile()
        self._known: dict[bytes, bytes] = {}

    def learn(self, value: str, kind: str) -> None:
        raw = value.encode(errors="surrogatepass")
        if raw in self._known or len(raw) < KNOWN_SECRET_BYTES_MIN or raw.isdigit():
            return
        escaped = json.dumps(value, ensure_ascii=False)[1:-1].encode(errors="surrogatepass")
        spellings = {raw, escaped, json.dumps(value)[1:-1].encode()}
        known = list(self._known.items())[-KNOWN_SECRETS_MAX:] + [(form, _mark(kind)) for form in spellings]
        # Replaced whole, since another thread may be masking. Longest first, as one may hold another.
        self._known = dict(sorted(known, key=lambda item: -len(item[0])))

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        for name, value in environment.items():
            if _SECRET_NAME.search(name) and not _HARMLESS_NAME.search(name) and not value.startswith("/"):
                self.learn(value.strip(), re.sub(r"\W", "_", name, flags=re.ASCII))

    def mask(self, data: bytes) -> tuple[bytes, int]:
        """The masked bytes, and how many secrets they held."""
        found = 0
        for secret, mark in self._known.items():
            if secret in data:
                found += data.count(secret)
                data = data.replace(secret, mark)
        pieces, done = [], 0
        for match in self._shapes.finditer(data):
            start, end = match.span(match.lastindex)
            pieces += [data[done:start], _mark(_SHAPES[match.lastindex - 1][0])]
            done = end
        if not pieces:
            return data, found
        return b"".join([*pieces, data[done:]]), found + len(pieces) // 2

    def identifier(self, text: str) -> str:
        """`text` if it is a plain name, else a stand-in: entries cannot be erased, so they hold no prose."""
        raw = text.encode(errors="surrogatepass")
        if _IDENTIFIER.fullmatch(text) and not self.mask(raw)[1]:
            return text
        return "unnamed-" + hashlib.sha256(raw).hexdigest()[:6]


def _mark(kind: str) -> bytes:
    return f"[masked:{kind}]".encode()
