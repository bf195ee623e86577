"""The person's side of delegation: their key and login, the grants that they make, and revoking one."""

import re
from pathlib import Path

import msgspec

from counterfoil import files, jsonio
from counterfoil.ambient import SYSTEM
from counterfoil.evidence.authority import issuing, logins
from counterfoil.evidence.authority.issuing import Grant, Terms
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.keys import SigningKey
from counterfoil.home import Home
from counterfoil.journal import reading
from counterfoil.model.access import Need
from counterfoil.model.entries import GrantRevoked
from counterfoil.model.errors import BadInput
from counterfoil.model.vocabulary import Origin
from counterfoil.records import keyring, queries, witnessing
from counterfoil.records.remote.serving import served
from counterfoil.records.writing import acting_user, open_for_writing

_GRANT_ID = re.compile("[0-9a-f]{24}")


def person_key(home: Home) -> SigningKey:
    return keyring.own_key(home, home.person_key_file)


def save_login(home: Home, login: Login) -> None:
    files.write_private(home.login_file, msgspec.json.encode(login))


def saved_login(home: Home) -> Login | None:
    if not home.login_file.exists():
        return None
    text = files.read_text(home.login_file)
    logins.refuse_later_login(home.login_file, jsonio.loads_object(text))
    if (login := logins.read_login(text.encode())) is None:
        raise _unusable_login(home, "it is damaged")
    return login


def make_grant(home: Home, terms: Terms) -> Grant:
    login = saved_login(home)
    try:
        return issuing.issue(person_key(home), login, terms, SYSTEM)
    except ValueError as cause:
        raise _unusable_login(home, cause) from cause


def _unusable_login(home: Home, cause: object) -> BadInput:
    return BadInput(f"{home.login_file} cannot be used: {cause}. Log in again, or run `counterfoil logout`.")


def delegate_from(home: Home, path: Path, terms: Terms) -> Grant:
    parent = issuing.read_grant(path)
    if revoked_ids(home).intersection(judged.id for judged in parent.judged()):
        raise BadInput(f"{path} was revoked, so nothing can be delegated from it. Ask for a new grant.")
    return issuing.delegate(parent, terms, SYSTEM)


@served("grant.revoked", Need.READ)
def revoked_ids(home: Home) -> set[str]:
    if not home.has_journal():
        return set()
    with queries.open_store(home) as store, store.read() as reader:
        bodies = (body for _, body in reading.home_entries_naming(reader, GrantRevoked.TYPE))
        return {body.grant for body in bodies if isinstance(body, GrantRevoked)}


def revoke(home: Home, reference: str) -> str:
    """`reference` is a grant file, whose last hop is meant, or the id of any hop. Returns the id."""
    if _GRANT_ID.fullmatch(reference):
        grant_id = reference
    elif Path(reference).is_file():
        grant_id = issuing.read_grant(Path(reference)).judged()[-1].id
    else:
        grant_id = ""
    if not grant_id:
        raise BadInput(
            f"{reference} is neither a sound grant file nor the whole id of a hop. `counterfoil inspect` shows ids."
        )
    _record_revocation(home, grant_id)
    return grant_id


# A grant belongs to no project, and its revocation stops runs in all of them.
@served("grant.revoke", Need.DECIDE, home_wide=True)
def _record_revocation(home: Home, grant_id: str, *, by: str | None = None) -> None:
    if not _GRANT_ID.fullmatch(grant_id):
        raise BadInput("That is not the whole id of a hop. `counterfoil inspect` shows ids.")
    if grant_id not in revoked_ids(home):
        with open_for_writing(home) as opened:
            opened.journal.append_home(
                GrantRevoked(grant_id, opened.journal.masker.identifier(by or acting_user())), Origin.PERSON
            )
            witnessing.submit_in_background(opened.store)
