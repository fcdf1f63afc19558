import csv
import io

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bestarm.errors import LimitError
from bestarm.tables import open_table
from bestarm.tables.numbers import is_number
from bestarm.tables.writer import csv_text, escape, table_bytes, unescape

AWKWARD = st.text("=+-@'\" ;,\t\r\n1aé", max_size=6)


@settings(derandomize=True, max_examples=300, database=None)
@given(st.lists(AWKWARD, min_size=1, max_size=3))
def test_no_cell_starts_a_formula_whatever_separator_the_spreadsheet_expects(cells):
    text = csv_text({f"=name{place}": [cell] for place, cell in enumerate(cells)})
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
            for cell in row:
                assert not cell.lstrip().startswith(tuple("=+-@")) or is_number(cell.split(",")[0])
    assert [unescape(escape(cell)) for cell in cells] == cells


def test_written_ids_read_back(tmp_path):
    ids = ["=1+1", "'=1+1", "-9.5", "-a", "@home", "007", 'say "x"', "a;=b", "two\nlines", "é", "'plain"]
    (tmp_path / "t.csv").write_bytes(table_bytes({"id": ids, "value": [None] * len(ids)}, ".csv"))
    written = open_table(tmp_path / "t.csv", ["id"]).read().text("id")
    assert written[:3] == ["'=1+1", "''=1+1", "-9.5"]
    assert list(map(unescape, written)) == ids


def test_a_workbook_keeps_text_as_text(tmp_path):
    ids = ["=1+1", "{=1+1}", "007", "1E5", "http://a.example", "<r><t>x</t></r>", "_x0041_", "a\x1bb", "é\nü"]
    path = tmp_path / "t.xlsx"
    path.write_bytes(table_bytes({"id": ids, "value": [None, 0.1] * 4 + [-3]}, ".XLSX"))
    rows = open_table(path, ["id"]).read()
    assert rows.text("id") == ids
    assert rows.text("value") == ["", "0.1"] * 4 + ["-3"]
    sheet = openpyxl.load_workbook(path).active
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["A"]} == {("s", None)}


def test_text_too_long_for_a_workbook_is_refused_and_never_cut():
    with pytest.raises(LimitError, match="Row 2 of the column 'gene'"):
        table_bytes({"gene": ["A" * 40_000]}, ".xlsx")
