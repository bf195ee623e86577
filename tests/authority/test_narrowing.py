import itertools
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.evidence.authority import constraints, scopes
from counterfoil.evidence.authority.narrowing import Change, compare
from counterfoil.evidence.authority.scopes import ArgumentLimit
from counterfoil.model.errors import BadInput
from tests.support.workbench import make_grant

PATTERNS = st.sampled_from(["*", "a*", "a.*", "a.read", "a.pay", "a.p*", "b"])
TOOLS = ["a", "a.read", "a.pay", "a.put", "b", "c"]
SMALL = st.integers(0, 3)
RANGES = st.fixed_dictionaries(
    {"constraint_type": st.just("range")},
    optional={"min": SMALL, "max": SMALL, "min_inclusive": st.booleans(), "max_inclusive": st.booleans()},
)
LISTED = [("one_of", "values"), ("not_one_of", "excluded"), ("subset", "allowed"), ("contains", "required")]
SIMPLE = st.one_of(
    RANGES,
    st.just({"constraint_type": "wildcard"}),
    SMALL.map(lambda value: {"constraint_type": "exact", "value": value}),
    *(
        st.fixed_dictionaries({"constraint_type": st.just(kind), name: st.lists(SMALL, max_size=3)})
        for kind, name in LISTED
    ),
)
CONSTRAINTS = SIMPLE | st.fixed_dictionaries(
    {"constraint_type": st.sampled_from(["all", "any"]), "constraints": st.lists(SIMPLE, max_size=2)}
)
VALUES = [-1, 0, Decimal("0.5"), 1, 2, 3, 4, "2", "x", None, True, [], [0], [1, 2], [0, 1, 2, 3]]
LIMITS = st.builds(ArgumentLimit, PATTERNS, st.just("n"), RANGES | CONSTRAINTS)
TERMS = st.fixed_dictionaries(
    {},
    optional={
        "tools": st.lists(PATTERNS, max_size=2).map(tuple),
        "limits": st.lists(LIMITS, max_size=2).map(tuple),
        "spend": SMALL,
        "expires_s": SMALL.map(lambda later: 2**31 + later),
        "delegations": SMALL,
    },
)


def allowed_calls(grants):
    calls = itertools.product(TOOLS, range(len(VALUES)))
    return {
        (tool, index)
        for tool, index in calls
        if not any(
            scopes.excesses(grants, tool, {"n": VALUES[index], "amount": VALUES[index]}, complete=True)
        )
    }


def assert_no_wider(parent, child):
    assert allowed_calls(child) <= allowed_calls(parent)
    assert (cap := scopes.spend_of(parent)) is None or scopes.spend_of(child) <= cap


@given(TERMS, st.lists(TERMS, max_size=5))
def test_no_sequence_of_delegations_ever_widens_a_grant(first, later):
    grant = make_grant()
    for seed, terms in enumerate([first, *later], 2):
        try:
            grant = make_grant(grant, seed, **terms)
        except BadInput:
            continue
    for parent, child in itertools.pairwise(grant.judged()):
        assert_no_wider(parent.grants, child.grants)
        assert child.expires <= parent.expires
        assert (
            child.hop.claims["del_depth"]
            <= child.hop.claims["del_max_depth"]
            <= parent.hop.claims["del_max_depth"]
        )


CEILINGS = st.builds(
    lambda operation, amount: {"operation": operation, "limit": {"amount": amount, "currency": "USD"}},
    PATTERNS,
    SMALL,
)
ANY_GRANT = st.fixed_dictionaries(
    {
        "type": st.sampled_from([scopes.OUR_TYPE, "other"]),
        "actions": st.lists(PATTERNS, min_size=1, max_size=2),
    },
    optional={
        "privileges": st.lists(CEILINGS, max_size=1),
        "arguments": st.lists(LIMITS.map(ArgumentLimit._asdict), max_size=1),
        "spend_usd": SMALL.map(str),
    },
)
TOOL_MAP = st.dictionaries(
    st.sampled_from(TOOLS[:3]), st.dictionaries(st.just("n"), CONSTRAINTS), max_size=2
).map(lambda tools: {"type": scopes.TOOLS_TYPE, "tools": tools})


@given(
    st.lists(ANY_GRANT | TOOL_MAP, min_size=1, max_size=3),
    st.lists(ANY_GRANT | TOOL_MAP, max_size=1),
    st.data(),
)
def test_what_is_judged_no_wider_allows_no_more_whoever_wrote_it(parent, extra, data):
    kept = [grant for grant in parent if data.draw(st.booleans())]
    trimmed = [
        {
            name: value
            for name, value in grant.items()
            if name in ("type", "actions", "tools") or data.draw(st.booleans())
        }
        for grant in kept
    ]
    if compare(parent, trimmed + extra) <= Change.ATTENUATED:
        assert_no_wider(parent, trimmed + extra)


@given(CONSTRAINTS, CONSTRAINTS)
def test_a_constraint_within_another_meets_no_more_values(child, parent):
    if constraints.lies_within(child, parent):
        assert all(constraints.is_met(parent, value) for value in VALUES if constraints.is_met(child, value))


def desk(actions, amount=None, currency="USD", kind="desk"):
    limit = [{"operation": "refund", "limit": {"amount": amount, "currency": currency}}] if amount else []
    return [{"type": kind, "actions": actions, "privileges": limit}]


def tools(**arguments):
    return [{"type": scopes.TOOLS_TYPE, "tools": {"read": arguments}}]


ONE_TO_NINE = {"constraint_type": "range", "min": 1, "max": 9}
BOTH = {"constraint_type": "all", "constraints": [ONE_TO_NINE, ONE_TO_NINE]}


@pytest.mark.parametrize(
    ("parent", "child", "change"),
    [
        (desk(["refund"], "100.00"), desk(["refund"], "100"), "unchanged"),
        (desk(["refund", "read"], "100"), desk(["read"]), "attenuated"),
        (desk(["refund"], "100"), desk(["refund"], "99.99"), "attenuated"),
        (desk(["refund"], "100"), desk(["refund"], "100.01"), "broadened"),
        (desk(["refund"], "100"), desk(["refund"]), "broadened"),
        (desk(["refund"], "100"), desk(["refund"], "1", "EUR"), "unknown"),
        (desk(["refund"], "100"), desk(["refund"], "lots"), "unknown"),
        (desk(["read"]), desk(["write"]), "broadened"),
        (desk(["read"]), desk(["read"], kind="other"), "broadened"),
        (desk(["orders.*"]), desk(["orders.read"]), "unknown"),
        (desk(["orders.*"], kind=scopes.OUR_TYPE), desk(["orders.read"], kind=scopes.OUR_TYPE), "attenuated"),
        (desk(["read"]), [], "unknown"),
        (desk(["read"]), desk([]), "unknown"),
        (tools(), tools(n=ONE_TO_NINE), "attenuated"),
        (tools(n=ONE_TO_NINE), tools(n={"constraint_type": "exact", "value": 9}), "attenuated"),
        (tools(n=ONE_TO_NINE), tools(), "broadened"),
        (tools(n=ONE_TO_NINE), tools(n={"constraint_type": "invented"}), "broadened"),
        (tools(n=BOTH), tools(n=BOTH | {"constraints": [ONE_TO_NINE]}), "broadened"),
        (tools(), tools() + desk(["read"]), "broadened"),
        (tools() + desk(["read"]), tools(), "attenuated"),
        (tools(n=ONE_TO_NINE) + desk(["read"]), desk(["read"]), "broadened"),
    ],
)
def test_behalfs_rules(parent, child, change):
    assert compare(parent, child).name.lower() == change
