from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bestarm.cli.wording import in_command_words

PIECES = [
    "noise=1",
    "weight=False",
    "top_k",
    "optimize",
    "study.tell",
    "--a_b",
    "'",
    '"',
    "\\",
    " ",
    "(",
    "\n",
]


@pytest.mark.parametrize(
    ("python", "command"),
    [
        ("State noise= or value_range=.", "State --noise or --value-range."),
        ("It assumes (max_step=0.5).", "It assumes (--max-step 0.5)."),
        ('goal="certify" needs more.', '--goal "certify" needs more.'),
        ("top_k must be 1. Its noise must fit.", "--top-k must be 1. Its noise must fit."),
        ("seed must be whole.", "--seed must be whole."),
        ("Pass header=False or weight=False.", "Pass --no-header or --unweighted."),
        ("The study's arms' ids need noise=0.", "The study's arms' ids need --noise 0."),
        ("Or call study.update(random_losses=True).", "Or run `bestarm update STUDY --random-losses`."),
        ("Give it to add_history with complete=True.", "Give it to `bestarm history` with --complete."),
    ],
)
def test_arguments_become_options(python, command):
    assert in_command_words(python) == command


@settings(derandomize=True, max_examples=200, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_a_quoted_id_is_never_altered(text):
    message = f"The study's arm {text!r} needs noise=, as {text!r} does."
    assert in_command_words(message) == f"The study's arm {text!r} needs --noise, as {text!r} does."


@pytest.mark.parametrize("name", ["noise=0.1.csv", "run (budget=5).csv", "it's top_k.csv"])
def test_a_path_is_never_altered(cli, name):
    Path(name).write_text("from,to,km\na,b,3\n")
    error = cli("new s.db --maximize", name, code=2).err
    assert f"{name} has numbers" in error
    assert "--weight 'km'" in error


def test_a_file_may_have_the_name_of_an_option(cli, study):
    assert "Error: seed must end in .csv" in cli("ask s.db -o seed", code=2).err


def test_an_id_in_the_guarantee_is_never_altered(cli):
    cli.write("table.csv", [{"id": "depth=3 noise=0.1 --fast_mode"}])
    cli("new s.db table.csv --no-graph --maximize --noise 0")
    cli.write("plate.csv", [row | {"value": 1} for row in cli.json("ask s.db")["plate"]])
    cli("tell s.db plate.csv")
    assert "arm 'depth=3 noise=0.1 --fast_mode' is the best" in cli("status s.db").out
