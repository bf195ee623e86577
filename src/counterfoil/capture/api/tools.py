"""The decorator that makes a function a gated tool, in whatever framework calls it."""

import functools
import inspect
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from counterfoil.capture.api.performing import Work, perform, perform_async
from counterfoil.capture.api.scopes import CURRENT, require_name
from counterfoil.model.errors import BadInput, Coded

if TYPE_CHECKING:
    from counterfoil.capture.api.calls import Call

_Function = TypeVar("_Function", bound=Callable[..., Any])


class ToolUse(NamedTuple):
    name: str
    function: Callable[..., Any]
    bound: inspect.BoundArguments
    # Those that make two calls the same or different.
    arguments: dict[str, Any]
    read_only: bool
    key_argument: str | None
    key_lifetime: timedelta | float | None
    not_sent: tuple[type[BaseException], ...]

    def work(self, key: str | None) -> Work:
        if self.key_argument is not None:
            self.bound.arguments[self.key_argument] = key
        return Work(self.function, self.bound.args, self.bound.kwargs)


@overload
def tool(function: _Function, /) -> _Function: ...


@overload
def tool(
    *,
    name: str | None = None,
    read_only: bool = False,
    key: str | None = None,
    key_lifetime: timedelta | float | None = None,
    ignore: Collection[str] = (),
    not_sent: type[BaseException] | tuple[type[BaseException], ...] = (),
) -> Callable[[_Function], _Function]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    key: str | None = None,
    key_lifetime: timedelta | float | None = None,
    ignore: Collection[str] = (),
    not_sent: type[BaseException] | tuple[type[BaseException], ...] = (),
) -> Callable[..., Any]:
    """Put each call of a function through the gate of the run that is open around it.

    It counts as an effect unless it is `read_only`. `key` names the argument that carries an
    idempotency key, and `ignore` those that the framework supplies. `not_sent` lists exceptions
    that mean, as NotSent does, that nothing happened.
    """
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    harmless = not_sent if isinstance(not_sent, tuple) else (not_sent,)

    def gated(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = _checked_signature(function, {*ignored, key} - {None}, read_only and key is not None)
        tool_name = name or getattr(function, "__name__", "")
        require_name(tool_name)

        def call_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Call":
            if (scope := CURRENT.get()) is None:
                raise Coded(
                    f"The tool {tool_name!r} was called with no run open, so it was not run. Call it within "
                    "`open_run`, and start any thread of your own with `contextvars.copy_context().run`.",
                    "no_open_run",
                )
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            arguments = _chosen_arguments(bound, ignored)
            use = ToolUse(tool_name, function, bound, arguments, read_only, key, key_lifetime, harmless)
            return scope.session.tool_call(scope, use)

        @functools.wraps(function)
        def plain(*args: Any, **kwargs: Any) -> Any:
            return perform(call_of(args, kwargs))

        @functools.wraps(function)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await perform_async(call_of(args, kwargs))

        return awaited if inspect.iscoroutinefunction(function) else plain

    return gated if function is None else gated(function)


def _checked_signature(
    function: object, named: Collection[str | None], keyed_read: bool
) -> inspect.Signature:
    if (
        not callable(function)
        or inspect.isgeneratorfunction(function)
        or inspect.isasyncgenfunction(function)
    ):
        raise BadInput(
            "`counterfoil.tool` takes a function that returns its result. Put it beneath other decorators."
        )
    if keyed_read:
        raise BadInput("A read-only tool needs no key. Drop key= or read_only=.")
    signature = inspect.signature(function)
    if unknown := sorted(str(name) for name in named if name not in signature.parameters):
        raise BadInput(
            f"The tool has no argument called {unknown[0]}. It has: {', '.join(signature.parameters)}."
        )
    return signature


def _chosen_arguments(bound: inspect.BoundArguments, ignored: set[str]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        if name in ignored or (name == "cls" and isinstance(value, type)):
            continue
        gathers = bound.signature.parameters[name].kind == inspect.Parameter.VAR_KEYWORD
        arguments |= value if gathers else {name: value}
    return arguments
