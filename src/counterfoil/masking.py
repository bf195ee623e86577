"""Finds recognisable secrets and replaces each with a visible mark, before anything is stored.

It works on bytes that may be JSON, so no match ends inside an escape or takes a bare quote.
RE2 keeps the time linear in what an agent prints.
"""

import bisect
import contextlib
import functools
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from urllib.parse import unquote

import re2

# A JSON escape such as \n ends in a letter, so a word boundary would miss what follows it.
_START = r"(?:^|[^A-Za-z0-9_+/-]|\\[nrt])"
_QUOTE = r"""(?:\\*"|')"""
_TOKEN = "[A-Za-z0-9_-]"
# Not a reference such as $TOKEN, <token> or {token}, a mark of ours, or what follows a JSON string's end.
_FIRST = r"""[^\s"'\\$<{\[(*,:\]}-]"""
_VALUE = _FIRST + r"""[^\s"'\\]{5,}"""
_QUOTED_VALUE = _FIRST + r"""[^\n"'\\]{5,}"""
# With no quotes round it, only a digit tells a value from the name of a variable.
_BARE = r"""[^\s"'\\;,&$(){}\[\]<>]"""
_BARE_VALUE = (
    f"(?:{_BARE}{{3,}}[0-9]{_BARE}{{2,}}|{_BARE}{{5,}}[0-9]{_BARE}*|{_BARE}{{0,2}}[0-9]{_BARE}{{5,}})"
)
_SECRET_WORD = (
    "(?i:password|passwd|passphrase|secret|api[_-]?key|(?:secret|access|private)[_-]?key"
    "|(?:access|refresh|auth|api|session|bearer|id)[_-]?token)"
)
_SECRET_LABEL = f"(?:{_SECRET_WORD}|{_START}(?i:token|authorization))"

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
    ("counterfoil-token", "", f"cf[tr]_{_TOKEN}{{43,}}"),
    ("gateway-token", r"127\.0\.0\.1:[0-9]+/gateway/", "[0-9a-f]{32}"),
    ("url-password", r"""://[^\s"'\\/:@]*:""", r"""[^\s"'\\/@$<{\[][^\s"'\\/@]*""", "@"),
    (
        "authorization",
        f"{_START}(?i:(?:proxy-)?authorization){_QUOTE}?: *{_QUOTE}?(?i:bearer|basic|token) +",
        _VALUE,
    ),
    ("credential", "(?i:x-api-key|x-auth-token|private-token): +", _VALUE),
    ("credential", f"{_SECRET_LABEL}{_QUOTE}? *[=:] *{_QUOTE}", _QUOTED_VALUE),
    ("credential", f"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|_KEY|APIKEY)(?:=|: +){_QUOTE}?", _VALUE),
    ("credential", f"{_SECRET_LABEL} *[=:] *", _BARE_VALUE),
    ("credential", "(?i:password|pwd)=", f"{_BARE}+", ";"),
    ("credential", "(?i:password|passphrase): +", f"{_BARE}{{10,}}"),
    ("credential", "(?i:aws_secret_access_key|aws_session_token) *= *", _VALUE),
    ("credential", f"[?&](?:{_SECRET_WORD}|token|key)=", r"[A-Za-z0-9._~%+/-]{8,}"),
    ("credential", f'--(?:{_SECRET_WORD}|token)(?:=| |",")', _VALUE),
)

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:KEY|APIKEY|AUTHORIZATION|TOKEN|SECRET|CREDENTIALS?|PAT|PASS)(?:_|$)|_PWD$|PASSWORD|PASSWD|PASSPHRASE",
    re.IGNORECASE,
)
_HARMLESS_NAME = re.compile(r"_(?:FILE|PATH|DIR|URL|NAME|TYPE|HELPER|DESCRIPTOR|MS)$", re.IGNORECASE)
_DATABASE_PASSWORD = re.compile(r"://[^/:@]*:([^/@]+)@|password *= *'([^']+)'|password *= *([^\s&]+)")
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

    def __init__(self, like: "Masker | None" = None) -> None:
        """It shares the compiled shapes of the one that it is `like`, and none of its secrets."""
        self._shapes: re2._Regexp = like._shapes if like else _compile()
        # Each spelling of a secret, with its kind and the secret itself.
        self._known: dict[bytes, tuple[str, bytes]] = {}
        # The same few names come with every step.
        self._is_harmless = functools.lru_cache(maxsize=1024)(lambda raw: not self.mask(raw)[1])

    def learn(self, value: str, kind: str) -> None:
        raw = value.encode(errors="surrogatepass")
        if raw in self._known or len(raw) < KNOWN_SECRET_BYTES_MIN:
            return
        escaped = json.dumps(value, ensure_ascii=False)[1:-1].encode(errors="surrogatepass")
        spellings = {raw, escaped, json.dumps(value)[1:-1].encode()}
        # Replaced whole, since another thread may be masking.
        self._known = dict(list(self._known.items())[-KNOWN_SECRETS_MAX:]) | dict.fromkeys(
            spellings, (kind, raw)
        )
        self._is_harmless.cache_clear()

    def learn_environment(self, environment: Mapping[str, str]) -> None:
        headers = (
            line.partition(":") for line in environment.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
        )
        named = [
            (name.strip().replace("-", "_"), value.strip().rpartition(" ")[2]) for name, _, value in headers
        ]
        if database := environment.get("COUNTERFOIL_DATABASE_URL"):
            for match in _DATABASE_PASSWORD.finditer(database):
                for password in (match[match.lastindex or 0], unquote(match[match.lastindex or 0])):
                    self.learn(password, "database-password")
        for name, value in (*environment.items(), *named):
            is_path = value.startswith("/") and os.path.lexists(value)
            is_count = value.isdigit() and "PASS" not in name.upper()
            if _SECRET_NAME.search(name) and not (_HARMLESS_NAME.search(name) or is_path or is_count):
                self.learn(value.strip(), re.sub(r"\W", "_", name, flags=re.ASCII))

    def known_in(self, data: bytes) -> dict[bytes, str]:
        """Those of the secrets that it has learnt which `data` holds, with their kinds."""
        return {raw: kind for spelling, (kind, raw) in self._known.items() if spelling in data}

    def mask(self, data: bytes) -> tuple[bytes, int]:
        """The masked bytes, and how many secrets they held."""
        # All are sought in the original, since masking one can hide the label of another.
        spans: list[tuple[int, int, str]] = []
        for match in self._shapes.finditer(data):
            start, end = match.span(match.lastindex)
            spans.append((start, end, _SHAPES[match.lastindex - 1][0]))
        for secret, (kind, _) in self._known.items():
            spans += [(start, end, kind) for start, end in _places(data, secret)]
        pieces, done = [], 0
        for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1], span[2] == "credential")):
            if start >= done:
                pieces += [data[done:start], f"[masked:{kind}]".encode()]
            done = max(done, end)
        return (b"".join([*pieces, data[done:]]), len(pieces) // 2) if pieces else (data, 0)

    def mask_each(self, items: Sequence[bytes]) -> dict[int, tuple[bytes, int]]:
        """What `mask` gives for those of `items` that hold a secret, by position. One search passes over the rest."""
        whole, found = b"\n" + b"\n".join(items), {}
        # Where the line feed before each item lies. It stands for that item's start, so no match is missed.
        starts = list(itertools.accumulate((len(item) + 1 for item in items), initial=0))
        suspects = set(range(len(items))) if any(secret in whole for secret in self._known) else set()
        position = 0
        while position < len(items) and (match := self._shapes.search(whole, starts[position])):
            position = bisect.bisect_right(starts, match.start())
            suspects.add(position - 1)
        for position in suspects:
            if (masked := self.mask(items[position]))[1]:
                found[position] = masked
        return found

    def identifiers(self, texts: Sequence[str]) -> dict[str, str]:
        """The stand-ins of those of `texts` that need one."""
        secret = self.mask_each([text.encode("utf-8", "surrogatepass") for text in texts])
        return {
            text: self.identifier(text)
            for position, text in enumerate(texts)
            if position in secret or not _IDENTIFIER.fullmatch(text)
        }

    def identifier(self, text: str) -> str:
        """`text` if it is a plain name, else a stand-in: entries cannot be erased, so they hold no prose."""
        raw = text.encode(errors="surrogatepass")
        if _IDENTIFIER.fullmatch(text) and self._is_harmless(raw):
            return text
        return "unnamed-" + hashlib.sha256(raw).hexdigest()[:6]


class SharedMasker(Masker):
    """A server's. It knows no secret but those of the request that the calling thread is serving."""

    def __init__(self) -> None:
        super().__init__()
        self._borrowed: ContextVar[Masker | None] = ContextVar("borrowed", default=None)

    @contextlib.contextmanager
    def knowing(self, secrets: Mapping[bytes, str]) -> Iterator[None]:
        borrowed = self._borrowed.set(Masker(self) if secrets else None)
        try:
            for raw, kind in secrets.items():
                self.learn(raw.decode(errors="surrogatepass"), kind)
            yield
        finally:
            self._borrowed.reset(borrowed)

    def learn(self, value: str, kind: str) -> None:
        if (borrowed := self._borrowed.get()) is not None:
            borrowed.learn(value, kind)

    def mask(self, data: bytes) -> tuple[bytes, int]:
        borrowed = self._borrowed.get()
        return borrowed.mask(data) if borrowed else super().mask(data)

    def mask_each(self, items: Sequence[bytes]) -> dict[int, tuple[bytes, int]]:
        borrowed = self._borrowed.get()
        return borrowed.mask_each(items) if borrowed else super().mask_each(items)

    def identifier(self, text: str) -> str:
        borrowed = self._borrowed.get()
        return borrowed.identifier(text) if borrowed else super().identifier(text)


def _places(data: bytes, secret: bytes) -> Iterator[tuple[int, int]]:
    start = data.find(secret)
    while start >= 0:
        before = data[max(start - 64, 0) : start]
        # After an odd number of backslashes, the first byte may end an escape, which must go whole.
        in_escape = secret[0] in b'"\\/bfnrtu' and (len(before) - len(before.rstrip(b"\\"))) % 2 == 1
        yield start - in_escape, start + len(secret)
        start = data.find(secret, start + len(secret))
