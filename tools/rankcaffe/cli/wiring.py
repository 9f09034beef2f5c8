"""What the commands share: options taken from rankcaffe.options, and errors as one line."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from rankcaffe.errors import RankcaffeError, TrainingStopped
from rankcaffe.options import options_of

Command = Callable[..., None]


def with_options(*groups: type) -> Callable[[Command], Command]:
    """Add the groups' fields as options. Those that the user gives arrive as **options."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            _parameter(group, field)
            for group in groups
            for field in dataclasses.fields(group)
            if field.default is not dataclasses.MISSING
        ]
        names = {parameter.name for parameter in added}

        @functools.wraps(command)
        def given_only(**values: object) -> None:
            command(**{k: v for k, v in values.items() if v is not None or k not in names})

        given_only.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        given_only.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return given_only

    return decorate


def _parameter(group: type, field: dataclasses.Field[object]) -> inspect.Parameter:
    option = options_of(group)[field.name]
    text = option.help
    if option.choices:
        text += f" One of {', '.join(option.choices)}."
    name = field.name.replace("_", "-")
    # Only mirroring is ever on by default.
    flag = typer.Option(f"--{name}/--no-{name}" if name == "mirror" else f"--{name}", help=text)
    annotation = Annotated[option.kind | None, flag]  # type: ignore[name-defined]
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def plain_errors(command: Command) -> Command:
    @functools.wraps(command)
    def guarded(**values: object) -> None:
        try:
            command(**values)
        except TrainingStopped as stop:
            print(stop, file=sys.stderr)
            raise typer.Exit(128 + stop.signal_number) from None
        except BrokenPipeError:
            raise
        except Exception as error:
            caffe_error = getattr(sys.modules.get("caffe"), "Error", RankcaffeError)
            if not isinstance(error, (RankcaffeError, OSError, caffe_error)):
                raise
            print(f"error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None

    return guarded
