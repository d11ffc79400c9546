"""Turn dataclasses of options into flags, so that commands share them."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import Field, fields, is_dataclass
from typing import Annotated, Any

import typer

from tmanom.options import flag_name


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give each field of `command`'s dataclass parameters a flag of its own.

    A flag's panel in --help is titled by the docstring of the class that declares it.
    """
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        parameter.name: parameter.annotation
        for parameter in parameters
        if is_dataclass(parameter.annotation)
    }
    flags = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in parameters
        if parameter.name not in groups
    ]
    flags += [flag for group in groups.values() for flag in _flags(group)]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        grouped = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**given, **grouped)

    run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return run


def _flags(group: Any) -> Iterator[inspect.Parameter]:
    """The class's own first, and then those of each class that it extends."""
    left = {field.name: field for field in fields(group)}
    for owner in group.__mro__:
        for name in inspect.get_annotations(owner):
            if name in left:
                yield _flag(left.pop(name), owner.__doc__.splitlines()[0].rstrip("."))


def _flag(field: Field[Any], panel: str) -> inspect.Parameter:
    details = typer.Option(
        flag_name(field.name),
        help=field.metadata["help"],
        metavar=field.metadata["metavar"] or "",  # or a switch would show <bool>
        case_sensitive=False,
        rich_help_panel=panel,
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[field.type, details],
    )
