"""The step from a plain function to a command: its options, its help, its errors and its exit code."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from typing import Annotated, Any, ClassVar

import typer
from typer.core import TyperCommand

from bestarm.cli.options import flag
from bestarm.cli.output import Exit, Reply, show, warn
from bestarm.cli.wording import in_command_words
from bestarm.errors import InputError

_JSON = Annotated[bool, flag("--json", "Print one JSON object.")]


class _Help(TyperCommand):
    """Plain help in sections. Typer's own sections need Rich, whose import would double the time."""

    headings: ClassVar[dict[str, str]]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(each.metavar) for each in self.params if _is_argument(each))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        parameter: Any
        for parameter in self.get_params(ctx):
            if _is_argument(parameter):
                sections["Arguments"].append((parameter.metavar, parameter.help or ""))
            elif record := parameter.get_help_record(ctx):
                sections.setdefault(self.headings.get(parameter.name, "Options"), []).append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records, col_max=24)


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return "\n".join([str(error) or "There is not enough memory.", *getattr(error, "__notes__", ())])


def _reply(call: Callable[[], Reply], arguments: Iterable[object]) -> Reply:
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: warn(in_command_words(str(text), arguments))
        try:
            return call()
        except (InputError, OSError, ModuleNotFoundError, MemoryError) as error:
            message = in_command_words(_explained(error), arguments)
            warn(f"Error: {message}")
            code = Exit.BAD_INPUT if isinstance(error, InputError) else Exit.SYSTEM
            return Reply({"error": message}, code=code)
        except KeyboardInterrupt:
            return Reply({"error": "interrupted"}, code=Exit.INTERRUPTED)


def add_command(app: typer.Typer, function: Callable[..., Reply]) -> None:
    """Each parameter that is a dataclass is spread into options, which the help lists under its `heading`."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def command(as_json: bool, **given: Any) -> None:
        arguments = list(given.values())
        gathered = {name: groups[name](**{key: given.pop(key) for key in fields[name]}) for name in groups}
        reply = _reply(lambda: function(**given, **gathered), arguments)
        show(reply, as_json)
        raise typer.Exit(reply.code)

    class Help(_Help):
        headings: ClassVar = {key: groups[name].heading for name in groups for key in fields[name]}

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        *(parameter for name, parameter in own.items() if name not in groups),
        *(parameter for group in fields.values() for parameter in group.values()),
        inspect.Parameter("as_json", keyword, default=False, annotation=_JSON),
    ]
    command.__signature__ = inspect.Signature([each.replace(kind=keyword) for each in parameters])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    app.command(cls=Help)(command)
