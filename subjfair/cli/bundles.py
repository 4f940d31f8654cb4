"""Options that always come together, as one argument of a command."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, get_type_hints


class Bundle:
    """A dataclass whose fields are options."""


def with_bundles(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the options of each `Bundle` that a command takes, and gather them again."""
    parameters = inspect.signature(command).parameters
    bundles = {
        name: each.annotation
        for name, each in parameters.items()
        if inspect.isclass(each.annotation) and issubclass(each.annotation, Bundle)
    }

    @wraps(command)
    def gathered(**options: Any) -> None:
        for name, bundle in bundles.items():
            options[name] = bundle(
                **{field: options.pop(field) for field in get_type_hints(bundle)}
            )
        command(**options)

    spread = [
        option.replace(kind=option.KEYWORD_ONLY)
        for name, each in parameters.items()
        for option in (
            inspect.signature(bundles[name]).parameters.values() if name in bundles else [each]
        )
    ]
    gathered.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    gathered.__annotations__ = {option.name: option.annotation for option in spread}
    return gathered
