"""What a span stands for, in the GenAI conventions of any age, in OpenInference, or in a vendor's variant."""

import ast
import warnings
from enum import Enum, auto

from counterfoil import jsonio
from counterfoil.formats.logs.values import token_count
from counterfoil.formats.otlp.spans import STATUS_ERROR, Span
from counterfoil.model.pricing import Usage

OPERATION, OPENINFERENCE_KIND = "gen_ai.operation.name", "openinference.span.kind"
ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.arguments",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "traceloop.entity.input",
    "gen_ai.retrieval.query.text",
    "input.value",
)
RESULT = (
    "gen_ai.tool.call.result",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "traceloop.entity.output",
    "gen_ai.retrieval.documents",
    "output.value",
)
REPR_CHARACTERS_MAX = 100_000


class Role(Enum):
    MODEL = auto()
    TOOL = auto()
    AGENT = auto()
    MEMORY_READ = auto()
    MEMORY_WRITE = auto()
    OTHER = auto()


_ROLES = {
    **dict.fromkeys(
        ("chat", "generate_content", "text_completion", "embeddings", "llm", "embedding"), Role.MODEL
    ),
    **dict.fromkeys(("execute_tool", "tool"), Role.TOOL),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent"), Role.AGENT),
    **dict.fromkeys(("retrieval", "retriever", "search_memory"), Role.MEMORY_READ),
    **dict.fromkeys(("create_memory", "update_memory", "upsert_memory", "delete_memory"), Role.MEMORY_WRITE),
}
_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
)


def role_of(span: Span) -> Role:
    words = [
        word for name in (OPERATION, OPENINFERENCE_KIND, "traceloop.span.kind") if (word := span.text(name))
    ]
    if words:
        return next((_ROLES[word.lower()] for word in words if word.lower() in _ROLES), Role.OTHER)
    # Older instrumenters name no operation.
    if span.text("gen_ai.tool.name"):
        return Role.TOOL
    return Role.MODEL if model_of(span) else Role.OTHER


def model_of(span: Span) -> str | None:
    return span.text(
        "gen_ai.response.model", "llm.model_name", "gen_ai.request.model", "embedding.model_name"
    )


def tool_of(span: Span) -> str:
    named = span.text("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    return named or span.name.removeprefix("execute_tool ") or "unknown"


def call_id_of(span: Span) -> str | None:
    return span.text("gen_ai.tool.call.id", "tool.id", "tool_call.id")


def agent_of(span: Span) -> str:
    named = span.text("gen_ai.agent.name", "agent.name", "gen_ai.workflow.name")
    return named or span.name.removeprefix("invoke_agent ").removeprefix("invoke_workflow ") or "agent"


def usage_of(span: Span) -> Usage | None:
    given, output = _count(span, _INPUT), _count(span, _OUTPUT)
    if given is None and output is None:
        return None
    given, read, written = given or 0, _count(span, _CACHE_READ) or 0, _count(span, _CACHE_WRITE) or 0
    return Usage(
        # A figure too small to hold the cached tokens is Anthropic's own, which never did.
        input=given - read - written if given >= read + written else given,
        cache_read=read,
        cache_write=written,
        cache_write_long=_count(span, ("counterfoil.usage.cache_write_long",)) or 0,
        output=output or 0,
        reasoning=_count(span, _REASONING) or 0,
        web_searches=_count(span, ("counterfoil.usage.web_searches",)) or 0,
    )


def lacks_a_count(span: Span) -> bool:
    """Whether its usage is too little to price. An embedding has no output."""
    is_embedding = (span.text(OPERATION, OPENINFERENCE_KIND) or "").lower().startswith("embedding")
    return _count(span, _INPUT) is None or (_count(span, _OUTPUT) is None and not is_embedding)


def failure_of(span: Span) -> str | None:
    """What went wrong, which may be nothing to say. None if nothing did."""
    if span.status != STATUS_ERROR and not span.text("error.type"):
        return None
    raised = (event.attributes.get("exception.message") for event in span.events)
    return span.message or next(filter(None, map(jsonio.as_text, raised)), "")


def structured(value: object) -> object:
    """The object or list that a text spells in JSON or as Python prints it. Anything else is left as it is."""
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return value
    try:
        return jsonio.loads(value)
    except ValueError:
        if len(value) > REPR_CHARACTERS_MAX:
            return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return jsonio.loads(jsonio.dumps(_without_sets(ast.literal_eval(value.lstrip()))))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return value


def _without_sets(value: object) -> object:
    """A set has no fixed order, so the same file would read differently each time."""
    if isinstance(value, set):
        raise TypeError("a set is no JSON")
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    ):
        _without_sets(item)
    return value


def _count(span: Span, names: tuple[str, ...]) -> int | None:
    return token_count(span.first(*names))
