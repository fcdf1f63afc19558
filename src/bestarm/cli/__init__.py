"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import sys
from collections.abc import Sequence

import typer

from bestarm.cli.arms import exclude, history, include
from bestarm.cli.command import add_command
from bestarm.cli.demo import demo
from bestarm.cli.new import new, plan, update
from bestarm.cli.plates import ask, tell
from bestarm.cli.replay import replay
from bestarm.cli.run import run
from bestarm.cli.status import report, status
from bestarm.cli.tickets import cancel, fail, retract, tickets

app = typer.Typer(
    help="Find the best of very many costly, noisy options, using a similarity graph over them. "
    "Each candidate is an arm, and one evaluation of it is a pull.",
    epilog="""\b
Examples:
  bestarm demo
  bestarm new screen.db library.csv --smiles smiles --minimize --budget 576 --top-k 100
  bestarm ask screen.db 96 -o plate.csv
  bestarm tell screen.db plate.csv
  bestarm status screen.db

\b
Exit codes:
  0 done   1 a file or an extra is at fault   2 bad input, nothing changed
  3 nothing to ask, or no certificate   4 the program keeps failing   130 interrupted""",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for _command in (
    *(demo, plan, new, ask, tell, run, status, report, replay),
    *(tickets, fail, cancel, retract, exclude, include, history, update),
):
    add_command(app, _command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"bestarm {version('bestarm')}")
        raise typer.Exit


@app.callback()
def _program(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version."),
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # A plate that is redirected to a file must be UTF-8 in any locale, for `tell` to read it.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    # Python's last collections would spend 0.2 s on Numba's and SciPy's objects. Commands close their files.
    atexit.register(gc.freeze)
    app(arguments, prog_name="bestarm")
