"""The library's messages name Python's arguments and methods. Here they become options and commands."""

import re
from collections.abc import Iterable
from pathlib import Path

_WITH_VALUES = (
    "noise|value_range|smoothness|max_step|confidence|tolerance|top_k|top_fraction|budget|goal|group_cap|"
    "rule|rho|sampler|gap|means|neighbours|batch_size|weight|source|target|separator|decimal|encoding|sheet"
)
_SWITCHES = "header|comments|random_losses|check_assumptions|complete|retry"
_PYTHON = re.compile(
    rf"""
    (?<![^\s(]) (?:  # Only at the start of a word.
        call\ study\.update\( (?P<change>[^)]*) \)
      | (?P<unweighted> weight=False )
      | (?P<switch> {_SWITCHES} ) = (?P<setting> True|False )
      | (?P<option> {_WITH_VALUES} ) = (?P<has_value> (?=[^\s,.]|\.\d) )?
      | (?P<name> ^(?:{_WITH_VALUES}|seed|ratings|methods)(?=\ m(?:ust|ay)\ )
          | (?:value_range|max_step|top_k|top_fraction|group_cap)\b )
      | (?:study\.)? (?P<method> add_history|optimize )\b
      | study\. (?P<command> fail|cancel|retract|exclude|include|update|tell )\b
    )
    """,
    re.VERBOSE,
)
# Messages give ids, cells and column names as `repr` writes them. An apostrophe follows a letter.
QUOTED = r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
_COMMANDS = {"add_history": "history", "optimize": "run"}


def _replacement(found: re.Match[str]) -> str:
    if found["change"]:
        return f"run `bestarm update STUDY {in_command_words(found['change'])}`"
    if found["unweighted"]:
        return "--unweighted"
    if command := found["method"] or found["command"]:
        return f"`bestarm {_COMMANDS.get(command, command)}`"
    name = (found["switch"] or found["option"] or found["name"]).replace("_", "-")
    return f"--{'no-' * (found['setting'] == 'False')}{name}{' ' * (found['has_value'] is not None)}"


def _spellings(argument: object) -> Iterable[str]:
    if isinstance(argument, list | tuple):
        return (text for item in argument for text in _spellings(item))
    if isinstance(argument, Path):
        return str(argument), argument.name, str(argument.absolute()), str(argument.resolve())
    return (argument,) if isinstance(argument, str) else ()


def in_command_words(message: str, arguments: Iterable[object] = ()) -> str:
    """The user's own text stays as it is: whatever is in quotes, and the command's `arguments`."""
    own = {rf"{re.escape(text)}(?![\w=])" for text in _spellings(list(arguments))}
    kept = [range(*found.span()) for pattern in (QUOTED, *own) for found in re.finditer(pattern, message)]
    return _PYTHON.sub(
        lambda found: found[0] if any(found.start() in span for span in kept) else _replacement(found),
        message,
    )
