"""Turn dataclasses of options into flags, so that commands share them."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from typing import Annotated, Any

import typer


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give each field of `command`'s dataclass parameters a flag of its own.

    The first line of the dataclass's docstring titles its panel in --help.
    """
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in parameters if is_dataclass(each.annotation)
    }
    flags = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters if each.name not in groups]
    flags += [_flag(group, field) for group in groups.values() for field in fields(group)]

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


def _flag(group: Any, field: Field[Any]) -> inspect.Parameter:
    details = typer.Option(
        "--" + field.name.replace("_", "-"),
        help=field.metadata["help"],
        metavar=field.metadata["metavar"],
        case_sensitive=False,
        rich_help_panel=group.__doc__.splitlines()[0].rstrip("."),
    )
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[field.type, details],
    )
