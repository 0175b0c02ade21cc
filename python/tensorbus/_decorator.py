"""The decorator that turns arguments into views."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from tensorbus._core import view

Result = TypeVar("Result")


def with_views(
    *names: str, stream: str | None = None
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Makes a function get the arguments called `names` as `Tensor`s, whichever library made them.

    `stream` names the function's argument that holds the stream for `view`. An argument that is
    None, or left out, stays as it is.

        @tb.with_views("image", "out", stream="stream")
        def blur(image, out, stream=None): ...
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError("with_views needs the names of arguments: @with_views('x', 'y')")

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        arrays = [(name, _locate(function, name)[0]) for name in names]
        stream_position, default_stream = _locate(function, stream) if stream else (None, None)

        @functools.wraps(function)
        def wrapper(*given: Any, **keywords: Any) -> Result:
            arguments = list(given)
            if stream_position is not None and stream_position < len(arguments):
                consumer = arguments[stream_position]
            else:
                consumer = keywords.get(stream or "", default_stream)
            for name, position in arrays:
                if position is not None and position < len(arguments):
                    if arguments[position] is not None:
                        arguments[position] = view(arguments[position], consumer)
                elif keywords.get(name) is not None:
                    keywords[name] = view(keywords[name], consumer)
            return function(*arguments, **keywords)

        return wrapper

    return decorate


def _locate(function: Callable[..., Any], name: str) -> tuple[int | None, Any]:
    """A parameter's position, if it can be passed by one, and its default."""
    import inspect  # Slow to import.

    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.name == name and is_single:
            default = None if parameter.default is parameter.empty else parameter.default
            return (None if parameter.kind is parameter.KEYWORD_ONLY else position), default
    raise TypeError(f"{getattr(function, '__qualname__', function)} has no parameter {name!r}")
