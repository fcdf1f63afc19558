import os
import subprocess
import sys
from pathlib import Path

import pytest

from bestarm import Grub, Study
from bestarm.cli import app

COMMANDS = [command.callback.__name__ for command in app.registered_commands]


def write_clusters(cli):
    """Two cliques of ten at 0, and the best arm, which no edge names."""
    pairs = [(f"{side}{i}", f"{side}{j}") for side in "ab" for i in range(10) for j in range(i)]
    cli.write("edges.csv", [{"from": one, "to": other} for one, other in pairs])
    means = [{"name": f"{side}{i}", "truth": 0} for side in "ba" for i in range(10)]
    cli.write("means.csv", [*means[:5], {"name": "lone", "truth": 2}, *means[5:]])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_example_json_and_a_place_in_the_manual(cli, command):
    text = cli(f"{command} --help").out
    assert f"  bestarm {command} " in text
    assert "--json" in text
    assert f"`{command}" in (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")


def test_help_imports_nothing_heavy():
    code = "import sys, bestarm.cli; print({'numpy', 'pyarrow', 'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_redirected_plate_is_utf8_in_any_locale(cli, study):
    command = [sys.executable, "-m", "bestarm.cli", "ask", "s.db", "10"]
    assert "é".encode() in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


def test_demo_runs_all_three_methods(cli):
    methods = cli.json("demo")["methods"]
    assert all(run["certified"] and run["correct"] for run in methods.values())
    assert 10 * methods["bestarm"]["pulls"] < min(methods["graph-free"]["pulls"], methods["GRUB"]["pulls"])


def test_replay_on_an_edge_list_and_means(cli):
    write_clusters(cli)
    outcome = cli.json("replay edges.csv means.csv --maximize --noise 1 --smoothness 0.1 --seeds 3")
    ours, free = outcome["methods"]["bestarm"], outcome["methods"]["graph-free"]
    assert (outcome["n_arms"], ours["certified"], ours["correct"]) == (21, 3, 3)
    assert outcome["runs"][0]["answer"] == ["lone"]
    assert ours["pulls"] < free["pulls"]


def test_replay_on_a_table_never_lets_the_values_be_a_feature(cli):
    cli.write("grid.csv", [{"x": x, "y": y, "loss": (x - 3) ** 2 + y} for x in range(8) for y in range(5)])
    text = cli("replay grid.csv --features x,y --minimize --budget 20 --seeds 1 --plot runs.png").out
    assert "random" in text
    assert Path("runs.png").stat().st_size > 1000
    assert "holds the values" in cli("replay grid.csv --features x,loss --value loss --minimize", code=2).err


def test_plan_from_files_and_from_a_study_agree(cli):
    write_clusters(cli)
    arms = "means.csv --graph edges.csv --maximize --noise 1 --smoothness 0.1"
    cli(f"new s.db {arms}")
    plan = cli.json(f"plan {arms} --gap 1")
    assert plan == cli.json("plan s.db --gap 1")
    assert cli.json(f"plan {arms} --means truth")["pulls"] < plan["pulls"] < plan["pulls_without_graph"]
    assert "--gap" in cli("plan s.db", code=2).err


def test_the_papers_rule_and_sampler_ask_what_they_do_in_python(cli):
    write_clusters(cli)
    cli("new s.db edges.csv --maximize --noise 1 --smoothness 0.1 --rule grub --rho 2 --sampler cyclic")
    with Study.load("s.db") as stored:
        assert stored.rule == Grub(rho=2)
        twin = Study(stored.graph, "maximize", noise=1, smoothness=0.1, rule=Grub(2), sampler="cyclic")
    assert [row["id"] for row in cli.json("ask s.db 8")["plate"]] == twin.ask(8).arms.tolist()


def test_status_says_why_a_study_stopped_with_no_answer(cli):
    write_clusters(cli)
    cli("new s.db edges.csv --maximize --noise 1 --smoothness 0.1 --rule grub")
    cli("ask s.db 3")
    cli("fail s.db --pending")
    assert "`bestarm update STUDY --random-losses`" in cli("status s.db").out


def test_each_way_of_joining_adds_a_graph_and_statements_name_theirs(cli):
    write_clusters(cli)
    rows = [
        row | {"side": row["name"][0], "mass, kg": place} for place, row in enumerate(cli.read("means.csv"))
    ]
    cli.write("table.csv", rows)
    ways = (
        "--graph edges.csv --groups side --max-step side=0.1 --smoothness edges.csv=0.2 --noise 1 --maximize"
    )
    said = cli(f"new s.db table.csv {ways} --features", "mass, kg").out
    assert "side (graph 1) and by 90 edges of edges.csv" in said
    with Study.load("s.db") as stored:
        assert stored.settings.assumptions == ((1, "smoothness", 0.2), (0, "max_step", 0.1))
        assert [graph.features is not None for graph in stored.graphs] == [False, False, True]
    assert cli.json("ask s.db 4")["asked"] == 4
    assert cli.json(f"replay table.csv {ways} --value truth --seeds 1")["runs"][0]["answer"] == ["lone"]


def test_report(cli, plate):
    cli.write("plate.csv", plate)
    cli("tell s.db plate.csv")
    cli("report s.db")
    assert "SEPT2" in Path("s.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("smiles,score\nCC,1\nCO,2\n", "--maximize", "Say what makes the candidates"),
        ("id,kind\na,x\n", "--groups kind", "--maximize or --minimize"),
        ("id,kind\na,x\n", "--groups knd --maximize", "Did you mean 'kind'"),
        (
            "id,kind\na,x\nb,x\na,y\n",
            "--groups kind --maximize",
            "row 4, column 'id': 'a' is also the id in row 2",
        ),
        ("id,kind\na,x\nb,\n", "--groups kind --maximize", "row 3, column 'kind'"),
        ("id,kind\na,1\nTotal,1\n", "--groups kind --maximize", "totals"),
        ("id;mass\na;1,5\nb;2.000,25\n", "--features mass --maximize", "thousands separator"),
        ("title\nsmiles\nCC\n\nC((C\n", "--smiles smiles --maximize", "of table.csv: row 5 (id 2)"),
        ("id,kind\n", "--groups kind --maximize", "no candidates"),
        ("id,kind\na,x\n", "--groups kind --maximize --confidence 95", "between 0 and 1"),
        ("id,kind\na,x\n", "--groups kind --maximize --max-step 0,5", "such as 0.5"),
        ("id,kind\na,x\n", "--groups kind --maximize --goal certify", "needs --noise (0"),
        ("id,kind\na,x\n", "--groups kind --maximize --top-k 0", "--top-k must be"),
        ("id,kind\na,x\n", "--groups kind --no-graph --maximize", "cannot go with --groups"),
        ("id,kind\na,x\n", "--groups kind --weight kind --maximize", "are for edge lists"),
        ("id,kind\na,x\n", "--groups kind --maximize --rho 2", "goes with --rule grub"),
        ("id,kind\na,x\n", "--groups kind --maximize --rule grub", "state --noise above 0"),
        ("id,kind\na,x\n", "--groups kind --maximize --sampler best", "--sampler must be one of cyclic"),
        ("a,b\n1,2\n", "--groups a --groups b --maximize --max-step 1", "write --max-step 'a=1'"),
        ("a,b\n1,2\n", "--groups a --groups b --maximize --max-step c=1", "which are 'a', 'b'"),
        ("name,kind\nant,x\nbee,x\n", "--maximize", "If it lists candidates, give --smiles"),
        ("from,to\na,b\n", "--maximize --neighbours 3", "goes with --smiles"),
        ("dose\n1\nNA\n3\n", "--features dose --maximize", "row 3, column 'dose': 'NA' is not a number"),
        ("dose\n1\n2\n5 mg\n", "--features dose --maximize", "'5 mg' is not a number"),
        ("from,to,km\na,b,3\n", "--maximize", "pass --weight 'km'. To ignore them, pass --unweighted"),
    ],
)
def test_new_names_the_cause_and_makes_no_file(cli, table, options, message):
    Path("table.csv").write_text(table)
    outcome = cli(f"new s.db table.csv {options} --json", code=2)
    assert message in outcome.err
    assert "error" in outcome.data
    assert not Path("s.db").exists()


def test_a_word_among_numbers_makes_categories_and_says_so(cli):
    Path("table.csv").write_text("depth\n4\n8\nNone\n")
    assert "'None' is a word" in cli("new s.db table.csv --features depth --maximize").err


def test_new_never_replaces_a_study(cli, plate):
    cli.refuses("new s.db library.csv --no-graph --maximize", "exists")


def test_an_id_cannot_drive_the_terminal(cli):
    cli.write("table.csv", [{"id": "\x1b[2J[/bold]"}])
    cli("new s.db table.csv --no-graph --maximize --noise 0")
    cli.write("plate.csv", [row | {"value": 1} for row in cli.json("ask s.db")["plate"]])
    cli("tell s.db plate.csv")
    text = cli("status s.db --top 1").out
    assert "\x1b" not in text
    assert "[2J[/bold]" in text
