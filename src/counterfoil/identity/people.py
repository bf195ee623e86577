"""A server's file of who may sign in, and as what. Whoever no rule names gets nothing."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

from counterfoil import files, tomlio, web_client
from counterfoil.jsonio import JsonObject, as_text, encodable
from counterfoil.model.access import Caller, Role, checked_project
from counterfoil.model.durations import parse_ms
from counterfoil.model.errors import BadInput

EVERY_PROJECT = "*"
_ORIGIN = re.compile(r"https?://[^/?#]+")


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    role: Role
    # It has no default, so that a line left out cannot open every project.
    project: str
    subject: str | None = None
    email: str | None = None
    group: str | None = None

    def names(self, claims: JsonObject, groups_claim: str) -> bool:
        if self.subject is not None:
            return claims.get("sub") == self.subject
        if self.email is not None:
            # Only ASCII is folded, since some other letters become an ASCII one in lower case.
            wanted, email = (each.encode(errors="replace").lower() for each in (self.email, _email(claims)))
            return bool(email) and wanted in (email, b"*@" + email.rpartition(b"@")[2])
        groups = claims.get(groups_claim)
        return self.group in (groups if isinstance(groups, list) else [groups])


class _File(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    issuer: str
    client_id: str
    version: Literal[1] = 1
    scope: str = "openid email"
    groups_claim: str = "groups"
    session: str = "12h"
    people: list[Rule] = []


class SignIn(NamedTuple):
    # Where people's browsers reach the servers, with no path.
    url: str
    issuer: str
    client_id: str
    client_secret: str | None
    scope: str
    groups_claim: str
    session_ms: int
    rules: tuple[Rule, ...]

    @property
    def is_secure(self) -> bool:
        return self.url.startswith("https:")

    def cookie(self, purpose: str) -> str:
        """With the prefix, a browser lets no neighbouring host set it."""
        return f"{'__Host-' * self.is_secure}counterfoil-{purpose}"

    def lacks_claims(self, claims: JsonObject) -> bool:
        """Whether a rule, or the person's name, needs one that an ID token has left out."""
        lacks_email = "email" in self.scope.split() and "email_verified" not in claims
        return lacks_email or (self.groups_claim not in claims and any(rule.group for rule in self.rules))

    def caller_for(self, claims: JsonObject) -> Caller | None:
        """The first rule that names the person holds."""
        for rule in self.rules:
            if rule.names(claims, self.groups_claim):
                return Caller(
                    name_in(claims), rule.role, None if rule.project == EVERY_PROJECT else rule.project
                )
        return None


def joined(of_id_token: JsonObject, of_user_info: JsonObject) -> JsonObject:
    """The ID token's claims hold. An address counts as verified only on the word of whichever gave it."""
    told = of_id_token if "email_verified" in of_id_token else of_user_info
    return of_user_info | of_id_token | {name: told.get(name) for name in ("email", "email_verified")}


def name_in(claims: JsonObject) -> str:
    return encodable(_email(claims) or as_text(claims.get("sub")))


def read_sign_in(path: Path) -> SignIn:
    text = files.read_text(path)
    try:
        given = msgspec.convert(tomlio.loads(text), _File)
    except (ValueError, RecursionError) as cause:
        raise BadInput(f"{path} is not a sign-in file: {cause}. docs/server.md shows one.") from cause
    try:
        for number, rule in enumerate(given.people, 1):
            if [bool(each) for each in (rule.subject, rule.email, rule.group) if each is not None] != [True]:
                raise BadInput(f"rule {number} of people must have just one of subject, email and group.")
            if rule.project != EVERY_PROJECT:
                checked_project(rule.project)
        web_client.require_address(given.issuer, secure=True)
        if not given.client_id:
            raise BadInput("client_id is empty. Copy it from the issuer.")
        if "openid" not in given.scope.split():
            raise BadInput("scope must include openid.")
        return SignIn(
            _origin(given.url),
            given.issuer,
            given.client_id,
            os.environ.get("COUNTERFOIL_CLIENT_SECRET"),
            given.scope,
            given.groups_claim,
            parse_ms(given.session),
            tuple(given.people),
        )
    except BadInput as problem:
        raise BadInput(f"{path}: {problem}") from None


def _origin(url: str) -> str:
    """As a browser spells it in the Origin header."""
    web_client.require_address(url, secure=True)
    if not _ORIGIN.fullmatch(origin := url.lower().removesuffix("/")):
        raise BadInput("url must have no path, like https://counterfoil.example.com.")
    return origin.removesuffix(":443" if urlsplit(origin).scheme == "https" else ":80")


def _email(claims: JsonObject) -> str:
    """At many issuers, anyone can type any address into their profile."""
    email = as_text(claims.get("email"))
    return email if claims.get("email_verified") in (True, "true") and "@" in email else ""
