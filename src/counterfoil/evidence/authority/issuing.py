"""Makes grants and narrower ones, offline. A grant file holds a chain, and the key of its last hop."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from counterfoil import files, jsonio
from counterfoil.ambient import Ambient
from counterfoil.evidence.authority import chains, logins, scopes
from counterfoil.evidence.authority.chains import Judged, Standing
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.authority.narrowing import is_reachable
from counterfoil.evidence.authority.scopes import OUR_TYPE, ArgumentLimit
from counterfoil.evidence.authority.tokens import (
    HOPS_MAX,
    NO_PARENT,
    holder_of,
    sign_token,
    token_hash,
    whole_claim,
)
from counterfoil.evidence.keys import PublicKey, SigningKey, from_base64url, to_base64url
from counterfoil.evidence.versions import refuse_later
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.entries import AuthorityPresented
from counterfoil.model.errors import BadInput
from counterfoil.model.money import usd_text
from counterfoil.model.record import Record

FORMAT = "counterfoil/grant/v1"
DELEGATIONS_BY_DEFAULT = 3
_POSSESSION_DOMAIN = "counterfoil/possession/v1"
_ID_BYTES = 12
WRONG_KEY = "The grant cannot be used: its key is not that of its last hop. Ask for a new one."


class Grant(Record, frozen=True):
    format: str
    tokens: list[str]
    secret_key: str
    login: Login | None = None

    @property
    def key(self) -> SigningKey:
        return SigningKey(bytes.fromhex(self.secret_key))

    def caps_spend(self) -> bool:
        return any(scopes.spend_of(judged.grants) is not None for judged in self.judged())

    def judged(self) -> list[Judged]:
        return chains.judge_tokens(self.tokens, self.login)


class Terms(NamedTuple):
    """What is asked for. In a delegation, whatever is left out stays as the parent has it."""

    holder: str
    expires_s: int | None = None
    tools: tuple[str, ...] = ()
    limits: tuple[ArgumentLimit, ...] = ()
    spend: int | None = None
    intent: str | None = None
    delegations: int | None = None


def issue(person: SigningKey, login: Login | None, terms: Terms, ambient: Ambient) -> Grant:
    """A root that the person signs for themselves, and beneath it a hop for a new key."""
    delegations = DELEGATIONS_BY_DEFAULT if terms.delegations is None else terms.delegations
    root = hop_claims(
        person.public,
        [_scope({}, terms)],
        terms.expires_s or 0,
        ambient.new_id(_ID_BYTES),
        None,
        1 + delegations,
    )
    stated = logins.signed_claims(login) if login else {}
    if login is not None and stated.get("nonce") == person.id:
        root |= login_claims(login, stated, person.public)
    else:
        # A login that is not bound to the key gives a name, and proves nothing.
        name = logins.identity_of(login, stated).name if login else "local"
        root["credential"], login = credential("local-key", name, root["exp"], person.public), None
    at_root = Grant(FORMAT, [sign_token(person, root)], person.seed.hex(), login)
    return delegate(at_root, terms._replace(limits=(), delegations=delegations), ambient)


def delegate(parent: Grant, terms: Terms, ambient: Ambient) -> Grant:
    """Raises BadInput if the result would be wider than `parent`, or otherwise broken."""
    above = require_sound(parent, ambient.now_us() // 10**6)[-1]
    depth, most = (
        whole_claim(above.hop.claims, "del_depth") + 1,
        whole_claim(above.hop.claims, "del_max_depth"),
    )
    if depth > most or depth >= HOPS_MAX:
        raise BadInput("This grant may not be delegated further. Ask for one with a higher --delegations.")
    inherited = next((grant for grant in above.grants if grant.get("type") == OUR_TYPE), {})
    seed = ambient.random(32)
    claims = hop_claims(
        SigningKey(seed).public,
        [_scope(inherited, terms)],
        above.expires if terms.expires_s is None else terms.expires_s,
        ambient.new_id(_ID_BYTES),
        (parent.tokens[-1], depth),
        most if terms.delegations is None else depth + terms.delegations,
    )
    claims["credential"] = credential("aat-jws", terms.holder, claims["exp"], SigningKey(seed).public)
    child = Grant(FORMAT, [*parent.tokens, sign_token(parent.key, claims)], seed.hex(), parent.login)
    if (last := child.judged()[-1]).standing == Standing.BROKEN:
        has = "; ".join(scopes.describe(above.grants))
        raise BadInput(
            f"Cannot delegate that: {last.reason}. The parent has {has}. Ask for no more than that."
        )
    return child


def hop_claims(
    holder: PublicKey,
    grants: list[JsonObject],
    expires_s: int,
    hop_id: str,
    below: tuple[str, int] | None,
    most: int,
) -> JsonObject:
    """`below` is the parent's token and this hop's depth, or None for a root."""
    return {
        "del_depth": below[1] if below else 0,
        "del_max_depth": most,
        "par_hash": token_hash(below[0]) if below else NO_PARENT,
        "cnf": {"jwk": holder.jwk()},
        "authorization_details": grants,
        "exp": expires_s,
        "jti": hop_id,
    }


def login_claims(login: Login, stated: JsonObject, person: PublicKey) -> JsonObject:
    """By signing these, the key says that the login is its own, as the login's nonce says of the key."""
    stated_credential = {
        "issuer": stated.get("iss"),
        "kind": "oidc-id-token",
        "id": logins.subject_digest(stated),
    }
    stated_credential |= {"exp": max(whole_claim(stated, "exp"), 0), "jkt": person.id}
    if (logged_in := max(whole_claim(stated, "auth_time"), whole_claim(stated, "iat"))) >= 0:
        stated_credential["auth_time"] = logged_in
    binding = {"nonce": person.id, "device_jkt": person.id, "id_token_ref": login.ref}
    return {"credential": stated_credential, "root_principal_binding": binding}


def holder_name(claims: JsonObject) -> str:
    """The label that the hop's signer gave its holder."""
    return str(as_object(claims.get("credential")).get("id", "")).partition(":")[2]


def require_unbroken(grant: Grant, now_s: int) -> list[Judged]:
    chain = chains.at_time(grant.judged(), now_s)
    for depth, judged in enumerate(chain):
        if judged.standing == Standing.BROKEN:
            raise BadInput(f"The grant cannot be used: at hop {depth}, {judged.reason}. Ask for a new one.")
        refuse_later(f"Hop {depth} of the grant", scopes.later_type(judged.grants), OUR_TYPE)
    return chain


def require_sound(grant: Grant, now_s: int) -> list[Judged]:
    chain = require_unbroken(grant, now_s)
    if chain[-1].hop.claims["cnf"]["jwk"]["x"] != grant.key.public.text:
        raise BadInput(WRONG_KEY)
    return chain


def prove_possession(grant: Grant, run_id: str) -> str:
    """The holder's signature, which shows that a run is its own and not that of someone who copied its tokens."""
    return to_base64url(grant.key.sign(_possession_message(grant.key.id, run_id, grant.tokens[-1])))


def shows_possession(presented: AuthorityPresented, run_id: str) -> bool:
    last = presented.tokens[-1] if presented.tokens else ""
    holder = holder_of(chains.hop_of(last).claims)
    try:
        signature = from_base64url(presented.possession)
    except ValueError:
        return False
    return holder is not None and holder.signed(_possession_message(holder.id, run_id, last), signature)


def _possession_message(key_id: str, run_id: str, last_token: str) -> bytes:
    return f"{_POSSESSION_DOMAIN}\n{key_id}\n{run_id}\n{token_hash(last_token)}\n".encode()


def read_grant(path: Path) -> Grant:
    text = files.read_text(path)
    stated = jsonio.loads_object(text) or {}
    refuse_later(path, stated.get("format"), FORMAT)
    logins.refuse_later_login(f"The login in {path}", stated.get("login"))
    with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
        grant = msgspec.json.decode(text, type=Grant)
        if grant.format == FORMAT and 0 < len(grant.tokens) <= HOPS_MAX and grant.key:
            return grant
    raise BadInput(
        f"{path} is not a whole grant file. Make one with `counterfoil grant` or `counterfoil delegate`."
    )


def write_grant(path: Path, grant: Grant) -> None:
    files.write_private(path, msgspec.json.format(msgspec.json.encode(grant)) + b"\n")


def _scope(inherited: JsonObject, terms: Terms) -> JsonObject:
    scope = {"type": OUR_TYPE, "actions": ["*"]} | inherited
    if terms.tools:
        scope["actions"] = list(dict.fromkeys(terms.tools))
    for limit in terms.limits:
        if not is_reachable(limit.operation, set(scopes.actions_of(scope))):
            raise BadInput(
                f"There is a limit on {limit.operation}, which is not among the tools granted. Check its name."
            )
        # It stands in for the parent's limit of its kind, so that asking for a wider one is refused, not ignored.
        kept = [
            old
            for old in scopes.argument_limits_of(scope)
            if old[:2] != limit[:2] or old.constraint.keys() != limit.constraint.keys()
        ]
        scope["arguments"] = [each._asdict() for each in (*kept, limit)]
    if terms.spend is not None:
        scope["spend_usd"] = usd_text(terms.spend)
    if terms.intent:
        scope["intent"] = terms.intent
    return scope


def credential(kind: str, name: str, expires_s: int, key: PublicKey) -> JsonObject:
    return {"issuer": "counterfoil", "kind": kind, "id": f"{kind}:{name}", "exp": expires_s, "jkt": key.id}
