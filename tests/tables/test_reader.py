import gzip

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bestarm.errors import InputError, LimitError
from bestarm.tables import Dialect, open_table

IDS = ["007", "1E5", "NA", "1.10", "1.1", "é, ü"]
VALUES = [1.5, -2.0, np.nan, 2000.25, 3e-7, 0.0]
CLEAN = 'id,value\n007,1.5\n1E5,-2\nNA,\n1.10,2000.25\n1.1,3e-7\n"é, ü",0\n'
EUROPEAN = "id;value\n007;1,5\n1E5;-2\nNA;\n1.10;2000,25\n1.1;3E-07\né, ü;0\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", short_rows=False, **dialect):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ["id", "value"], Dialect(**dialect), short_rows=short_rows).read()

    return read


def assert_clean(rows):
    assert rows.text("id") == IDS
    np.testing.assert_array_equal(rows.numbers("value"), VALUES)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace(";", "\t"),
        EUROPEAN.replace("-", "−"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "Plate 3, March\nby,Ana\n\n" + CLEAN,
        'Plate 3, March, hall 2\r\n"two\r\nlines"\r\n\r\n' + EUROPEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("id,value", " ID , Value"),
        CLEAN.replace("NA,\n", "NA,\n\n   \n,\n") + ",\n,,,\n\n",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("value,", "value"),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(read, text):
    assert_clean(read(text))


def test_gzip_parquet_and_xlsx_read_like_csv(read, tmp_path):
    assert_clean(read(gzip.compress(CLEAN.encode()), "t.CSV.GZ"))
    pq.write_table(pa.table({"value": VALUES, "id": IDS, "tags": [[1]] * 6}), tmp_path / "t.parquet")
    assert_clean(read(None, "t.parquet"))
    book = openpyxl.Workbook()
    book.active.append(["Read the next sheet"])
    sheet = book.create_sheet("plate")
    for row in [[], ["A title"], [None, "ID", "Value"]]:
        sheet.append(row)
    for name, value in zip(IDS, VALUES, strict=True):
        sheet.append([None, name, None if np.isnan(value) else value])
    book.save(tmp_path / "t.xlsx")
    assert_clean(read(None, "t.xlsx"))

    sheet["C5"] = "#DIV/0!"
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="each of the sheets"):
        read(None, "t.xlsx")
    with pytest.raises(InputError, match=r"row 5, column 'Value': '#DIV/0!'"):
        read(None, "t.xlsx", sheet="plate").numbers("value")


def test_a_stray_cell_in_the_far_corner_of_a_sheet_is_refused(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "value"])
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="limit"):
        read(None, "t.xlsx")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_until_it_is_named(read, encoding):
    with pytest.raises(InputError, match="not utf-8 text"):
        read(CLEAN.encode(encoding))
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,valeu\na,1\n", "Did you mean 'valeu'"),
        ("id,value,value\na,1,2\n", "2 columns called 'value'"),
        ("title\n\nid,value\na,1\n\nb,n/a\n", "row 6, column 'value': 'n/a' is not a number"),
        ("id,value\na,nan\n", "not a finite number"),
        ("id,value\na,1e999\n", "not a finite number"),
        ("id,value\na,0x10\n", "not a number"),
        ("title\nid,value\na,1\nb,1,5\n", "row 4: 'b,1,5' has 3 cells"),
        ("id,value\na,1\nb\n", "row 3: 'b' has 1 cell"),
        ('id,value\na,"1,234"\n', "decimal comma or a thousands comma"),
        ("id;value\na;1.234\nb;17\n", "decimal point or a thousands point"),
        ("id;value\na;1.5\nb;2,5\n", "Use one mark"),
        ('id,value,note\na,1,"open\nb,2,x\n', "quotation mark is left open"),
        ('id,value\n"a,1\nb,2\n', "quotation mark is left open"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text).numbers("value")


def test_a_stated_decimal_mark_settles_the_doubt(read):
    assert read("id;value\na;1.234\n", decimal=".").numbers("value") == [1.234]
    assert read("id\tvalue\na\t1,234\n", decimal=",").numbers("value") == [1.234]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name):
    with pytest.raises(InputError, match="cannot be read"):
        read(CLEAN, name)


@pytest.mark.parametrize("rows_before", [0, 5000])
def test_an_endless_row_is_refused(read, rows_before):
    with pytest.raises(LimitError, match="past the limit"):
        read("id,value\n" + "a,1\n" * rows_before + "x" * 7_000_000)


def test_rows_keep_their_order_and_numbers_across_batches(tmp_path):
    rng = np.random.default_rng(0)
    kinds = rng.choice(4, 120_000, p=[0.97, 0.01, 0.01, 0.01])
    shapes = ["{0:040d},{0}", "", "  ", "{0:040d}"]
    lines = ["title", "id,value"] + [shapes[kind].format(row) for row, kind in enumerate(kinds, 3)]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    table = open_table(tmp_path / "t.csv", ["id"], short_rows=True)
    assert sum(1 for _ in table.batches()) > 1
    rows = table.read()
    expected = (np.flatnonzero((kinds == 0) | (kinds == 3)) + 3).tolist()
    assert rows.row_numbers.tolist() == expected
    assert list(map(int, rows.text("id"))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "CCO ethyl alcohol\nC#N 007\n",
        "# from the store\r\nSMILES ID\r\nCCO\tethyl alcohol\r\n\r\nC#N   007",
        "smiles\tid\tmass\nCCO\tethyl alcohol\t46\nC#N\t007\t27\n",
    ],
)
def test_smiles_files(read, text):
    rows = read(text, "t.smi")
    assert (rows.text("smiles"), rows.text("id")) == (["CCO", "C#N"], ["ethyl alcohol", "007"])


def test_one_column_keeps_its_spaces_and_semicolons(read):
    assert read("id\nred wine\nwhite; dry\n").text("id") == ["red wine", "white; dry"]
