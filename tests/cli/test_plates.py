from pathlib import Path

import openpyxl
import pytest

from bestarm import Graph, Study
from bestarm.cli.mangling import may_become

MANGLED = {
    "007": "7",
    "1E5": "1,00E+05",
    "1.10": "1.1",
    "SEPT2": "02-Sep",
    "12345678901234567": "1,23457E+16",
}


def test_a_plate_carries_the_candidates_columns_and_no_formula(cli, study, plate):
    written = cli.read("plate.csv")
    assert list(written[0]) == ["id", "shelf", "candidate value", "ticket", "value"]
    assert {row["id"] for row in written} == set(study) - {"=1+1"} | {"'=1+1"}
    assert {row["value"] for row in written} == {""}


def test_a_plate_may_be_read_again_as_it_fills_up(cli, study, plate):
    cli.write("plate.csv", plate[:4] + [row | {"value": ""} for row in plate[4:]])
    first = cli.json("tell s.db plate.csv")
    assert (first["told"], first["blank"], first["pending"]) == (4, 6, 6)
    cli.write("plate.csv", plate)
    second = cli.json("tell s.db plate.csv plate.csv")
    assert (second["told"], second["already_known"], second["pulls"]) == (6, 14, 10)
    assert cli.values() == study
    assert cli.json("status s.db --quick")["best_measured"] == {"id": "é; $(x) -y", "mean": 9.25, "pulls": 1}
    status = cli.json("status s.db --check --top 2")
    assert (status["best"], status["certified"], len(status["top"])) == ("é; $(x) -y", True, 2)
    assert cli.json("ask s.db -o more.csv", code=3)["stop_reason"] == "certified"
    assert not Path("more.csv").exists()


def test_a_plate_saved_by_a_european_spreadsheet(cli, study, plate):
    rows = [
        {
            "ID": MANGLED.get(row["id"], row["id"]),
            "Ticket": row["ticket"],
            "Value": str(row["value"]).replace(".", ","),
        }
        for row in reversed(plate)
    ]
    cli.write("back.csv", rows, delimiter=";")
    Path("back.csv").write_bytes(
        b"\xef\xbb\xbfPlate 1;;\r\n;;\r\n" + Path("back.csv").read_bytes() + b";;\r\n"
    )
    assert cli.json("tell s.db back.csv")["recovered_ids"] == MANGLED
    assert cli.values() == study


def test_a_plate_saved_as_a_workbook(cli, study, plate):
    book = openpyxl.Workbook()
    book.active.append(["id", "ticket", "reading"])
    for row in plate:
        typed = float(row["id"]) if row["id"][0].isdigit() else row["id"]
        book.active.append([typed, row["ticket"], row["value"]])
    book.save("back.xlsx")
    cli("tell s.db back.xlsx --value reading")
    assert cli.values() == study


def test_a_plate_written_as_a_workbook_keeps_every_id(cli, study):
    cli("ask s.db 10 -o plate.xlsx")
    book = openpyxl.load_workbook("plate.xlsx")
    for name, *_, value in book.active.iter_rows(min_row=2):
        assert name.data_type == "s"
        value.value = study[name.value]
    book.save("plate.xlsx")
    assert cli.json("tell s.db plate.xlsx")["recovered_ids"] == {}
    assert cli.values() == study


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"value": "n/a"}, "row 11, column 'value': 'n/a' is not a number. Leave a cell blank"),
        ({"value": "inf"}, "not a finite number"),
        ({"id": "someone else"}, "sorted without the others"),
        ({"ticket": "99"}, "never issued"),
        ({"ticket": "well A1"}, "is not a ticket"),
        ({"ticket": "", "id": "100000"}, "from '1E5'"),
        ({"ticket": "", "id": "2-Sep"}, "from 'SEPT2'"),
        ({"ticket": "", "id": "", "value": 47.5}, "is empty"),
    ],
)
def test_one_bad_row_imports_nothing_from_any_file(cli, plate, change, message):
    cli.write("good.csv", plate[:2])
    cli.write("bad.csv", [*plate[:-1], plate[-1] | change])
    cli.refuses("tell s.db good.csv bad.csv", message)


def test_a_plate_of_a_twin_study_is_refused(cli, plate):
    cli("new twin.db library.csv --groups shelf --maximize --noise 0 --budget 40")
    twin = cli.json("ask twin.db 10")["plate"]
    assert [row["id"] for row in twin] == [row["id"].removeprefix("'") for row in plate]
    cli.write("twin.csv", [{"ticket": row["ticket"], "value": 1} for row in twin])
    cli.refuses("tell s.db twin.csv", "another study")


def test_a_second_value_needs_a_retraction_first(cli, plate):
    cli.write("plate.csv", plate)
    cli("tell s.db plate.csv")
    cli.write("fixed.csv", [plate[0] | {"value": -1}])
    cli.refuses("tell s.db fixed.csv", f"bestarm retract s.db {plate[0]['ticket']}")
    cli(f"retract s.db {plate[0]['ticket']}")
    assert cli.json("tell s.db plate.csv")["pulls"] == 9
    assert cli.json("tell s.db fixed.csv")["pulls"] == 10
    assert -1 in cli.values().values()


def test_a_value_cut_to_fifteen_digits_is_the_same_result(cli, plate):
    for value in (repr(1 / 3), f"{1 / 3:.15g}"):
        cli.write("plate.csv", [plate[0] | {"value": value}])
        assert cli.json("tell s.db plate.csv")["pulls"] == 1


def test_rows_without_tickets_count_once_too(cli, study):
    rows = [{"id": "NA", "value": 1}, {"id": "SEPT2", "value": 2}]
    cli.write("mine.csv", rows[:1])
    assert cli.json("tell s.db mine.csv")["own_picks"] == 1
    cli.write("mine.csv", rows)
    assert cli.json("tell s.db mine.csv mine.csv")["pulls"] == 2
    cli.write("copy.csv", rows)
    cli.refuses("tell s.db copy.csv", "--source")
    cli.write("mine.csv", [rows[0] | {"value": 5}])
    cli.refuses("tell s.db mine.csv", "last imported")
    for _ in range(2):
        assert cli.json("tell s.db copy.csv --source tuesday")["pulls"] == 4


def test_two_files_cannot_share_a_source_since_an_equal_result_would_be_lost(cli, study):
    for name in ("a.csv", "b.csv"):
        cli.write(name, [{"id": "NA", "value": 1}])
    cli.refuses("tell s.db a.csv b.csv --source tuesday", "one at a time")


def test_a_list_of_ids_needs_no_header(cli, study):
    Path("stock.txt").write_text("SEPT2\n007\n")
    assert {row["id"] for row in cli.json("ask s.db 5 --among stock.txt")["plate"]} == {"SEPT2", "007"}


def test_without_a_ticket_an_id_mangled_into_another_is_refused(cli, study):
    cli.write("stock.csv", [{"id": "1.10"}])
    assert [row["id"] for row in cli.json("ask s.db 5 --among stock.csv")["plate"]] == ["1.10"]
    cli.write("back.csv", [{"id": "1.1", "value": 1}])
    cli.refuses("tell s.db back.csv", "version of '1.10'")


def test_ask_never_overwrites_a_plate_nor_issues_tickets_that_it_cannot_write(cli, study):
    Path("plate.csv").write_text("results")
    cli.refuses("ask s.db 2 -o plate.csv", "--force")
    cli("ask s.db 2 -o no/such/folder.csv", code=1)
    assert Path("plate.csv").read_text() == "results"
    assert cli.json("status s.db")["pending"] == 0


def test_ticket_life(cli, plate):
    cli.write(
        "plate.csv", [plate[0], plate[1] | {"value": "Failed"}] + [row | {"value": ""} for row in plate[2:]]
    )
    cli.refuses("cancel s.db --file plate.csv", "has not been imported")
    cli("tell s.db plate.csv")
    cli(f"fail s.db {plate[2]['ticket']} --no-retry")
    cli("cancel s.db 3")
    cli.refuses("cancel s.db 0", "retract")
    assert len(cli.json("cancel s.db --file plate.csv --not-started")["cancelled"]) == 6
    status = cli.json("status s.db --check", code=3)
    counts = {state: number for state, number in status["tickets"].items() if number}
    assert counts == {"told": 1, "failed": 2, "abandoned": 1, "cancelled": 6}
    assert (status["spent"], status["excluded"]) == (4, 1)


def test_exclusions_and_the_budget(cli, study):
    cli("exclude s.db 007 NA")
    cli.refuses("exclude s.db SEPT3", "Did you mean 'SEPT2'")
    cli("update s.db --budget 8")
    assert {row["id"] for row in cli.json("ask s.db 99")["plate"]} == set(study) - {"007", "NA"}
    cli("include s.db --all")
    cli("ask s.db", code=3)
    cli("update s.db --budget 10")
    assert {row["id"] for row in cli.json("ask s.db 99")["plate"]} == {"007", "NA"}


def test_excluding_a_candidate_by_what_it_is_excludes_its_copies(cli):
    cli.write("library.csv", [{"variant": text} for text in ("AC", "AD", "AC")])
    cli.write("toxic.csv", [{"variant": "AC"}])
    cli("new s.db library.csv --sequence variant --maximize --noise 0 --budget 3")
    cli("exclude s.db --file toxic.csv")
    assert [row["variant"] for row in cli.json("ask s.db 3")["plate"]] == ["AD"]


def test_history_counts_once_under_any_name(cli, study):
    rows = [{"id": "007", "mean": 1.5, "n": 4}, {"id": "NA", "mean": "", "n": ""}]
    for name, added in (("march.csv", 1), ("march.csv", 0), ("copy.csv", 0)):
        cli.write(name, rows)
        assert cli.json(f"history s.db {name} --value mean --counts n --complete")["added"] == added
    cli.write("march.csv", [rows[0] | {"mean": 2}])
    cli.refuses("history s.db march.csv --value mean", "--source")
    cli.write("longer.csv", [rows[0], {"id": "NA", "mean": 3, "n": 1}])
    cli.refuses("history s.db longer.csv --value mean", "already has")
    (ticket,) = cli.json("tickets s.db")["tickets"]
    assert (ticket["id"], ticket["count"], ticket["state"]) == ("007", 4, "told")


def test_results_move_to_a_larger_library_by_what_candidates_are_and_not_by_row_number(cli):
    grid = [{"rate": rate, "depth": depth} for rate in ("0.10", "0.20", "0.40") for depth in (1, 2)]
    cli.write("small.csv", grid[2:])
    cli.write("large.csv", grid)
    cli("new old.db small.csv --features rate,depth --maximize --budget 4")
    cli("new s.db large.csv --features rate --features depth --maximize --budget 4")
    cli.write("mine.csv", [{"rate": 0.2, "depth": 2, "value": 7}])
    cli("tell old.db mine.csv")
    cli("tickets old.db --state told -o results.csv")
    assert cli.read("results.csv")[0]["id"] == "2"
    cli("history s.db results.csv --complete")
    assert cli.values() == {"4": 7}


@pytest.mark.parametrize("ways", ["--features rate", "--features rate --groups solvent"])
def test_a_result_goes_to_the_candidate_that_matches_in_all_its_columns(cli, ways):
    cli.write("grid.csv", [{"rate": rate, "solvent": name} for rate in (1, 2) for name in ("oil", "water")])
    cli(f"new s.db grid.csv {ways} --maximize --budget 4")
    cli.write("mine.csv", [{"rate": 2, "solvent": "water", "value": 7}])
    cli("tell s.db mine.csv")
    assert cli.values() == {"4": 7}


@pytest.mark.parametrize("ids", [None, [10, 20], [("a", 1), "b"]])
def test_a_study_made_in_python_takes_plates(cli, ids):
    graph = Graph.edgeless(2, ids=ids)
    Study(graph, "minimize", noise=0, storage="s.db").close()
    cli.write("plate.csv", [row | {"value": 1} for row in cli.json("ask s.db 1")["plate"]])
    cli("tell s.db plate.csv")
    assert cli("exclude s.db --json", str(graph.ids[0])).data["excluded"] == 1
    with Study.load("s.db") as loaded:
        assert loaded.status().pulls == 1


@pytest.mark.parametrize(
    ("original", "found", "expected"),
    [
        ("2310009E13", "2.31E+19", True),
        ("12345678901234567", "12345678901234500", True),
        ("1-2", "02/01/2027", True),
        ("MARCH1", "01. Mrz", True),
        ("MARCH1", "46447", True),
        ("true", "TRUE", True),
        ("-x", "#NAME?", True),
        ("β-pinene", "?-pinene", True),
        ("1001", "1002", False),
        ("0.123456789", "0.123456788", False),
        ("1-2", "1-3", False),
        ("SEPT2", "SEPT7", False),
        ("DEC1", "DEC2", False),
        ("CPD-1", "CPD-2", False),
        ("ABC1", "46447", False),
    ],
)
def test_what_a_spreadsheet_may_make_of_an_id(original, found, expected):
    assert may_become(original, found) is expected
