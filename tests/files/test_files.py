"""One table, saved in every ordinary way."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from anchormap import InputError
from anchormap.files.reader import read_table
from anchormap.settings import Reading
from anchormap.tables.columns import typed_column

CLEAN = pd.DataFrame(
    {
        "id": ["010001", "01014F", "000300", "400000", "050000"],
        "city": ["Zürich", "Besançon, Est", "NA", "Zürich", "Leeds"],
        "cost": [1234.5, -20.25, np.nan, 1000000.0, 0.125],
        "beds": [12, 1500, 7, 80, 3],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")


def meaning(source, **options):
    table = read_table(source, Reading(**options))
    numbers = [
        np.nan_to_num(typed_column(table, table.find(name, "")).values, nan=-1).tolist() for name in ("cost", "beds")
    ]
    return [list(table.text(table.find(name, ""))) for name in ("id", "city")] + numbers


EXPECTED = [list(CLEAN["id"]), list(CLEAN["city"]), list(CLEAN["cost"].fillna(-1)), list(CLEAN["beds"])]
SAVED = {
    **{name: TEXT.encode(name) for name in ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be")},
    "old Mac lines": TEXT.replace("\n", "\r").encode(),
    "tabs": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "decimal commas": EUROPEAN.encode("cp1252"),
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5").replace("1500", "1.500").encode(),
    "thousands commas": TEXT.replace("1234.5", '"$1,234.50"')
    .replace("1500", '"1,500"')
    .replace("-20.25", "(20.25)")
    .encode(),
    "separator line": f"sep=;\n{EUROPEAN}".encode(),
    "title and total": f"Costs by hospital\nExported,2024\n\n{TEXT},,,\nTotal,,1001214,1602\n\n".encode(),
    "units row": TEXT.replace("beds\n", "beds\n,,EUR,count\n").encode(),
    "one sign as a unit": TEXT.replace("beds\n", "beds\n,,$,-\n").encode(),
    "a short row of units": TEXT.replace("beds\n", "beds\n,,(USD)\n").encode(),
    "dashes under the header": TEXT.replace("beds\n", "beds\n,----,-,-\n").encode(),
    "case and spaces": TEXT.replace("id,city,cost,beds", " ID , City,COST ,Beds").replace(",12\n", ", 12 \n").encode(),
    "R's row names": "".join(f"{at}," * (at > 0) + line for at, line in enumerate(TEXT.splitlines(True))).encode(),
    "index column": CLEAN.to_csv().encode(),
    **{f"gap as {word}": CLEAN.to_csv(index=False, na_rep=word).encode() for word in ("Not Available", "NA", ".", "?")},
}


@pytest.mark.parametrize("way", SAVED)
def test_text_files(way, tmp_path):
    (tmp_path / "t.CSV").write_bytes(SAVED[way])
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(SAVED[way]))
    assert meaning(tmp_path / "t.CSV") == meaning(tmp_path / "t.csv.gz") == EXPECTED


WRITERS = {
    "xlsx": lambda path: CLEAN.to_excel(path, index=False, startrow=2, startcol=1),
    "parquet": CLEAN.to_parquet,
    "feather": CLEAN.to_feather,
    "dta": lambda path: pyreadstat.write_dta(CLEAN, str(path)),
    "sav": lambda path: pyreadstat.write_sav(CLEAN, str(path)),
    "xpt": lambda path: pyreadstat.write_xport(CLEAN, str(path)),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats_whole_and_cut_short(suffix, tmp_path):
    WRITERS[suffix](path := tmp_path / f"t.{suffix}")
    assert meaning(path) == EXPECTED
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match=f"t.{suffix}"):
        read_table(path)


def test_frames():
    nullable = CLEAN.convert_dtypes().astype({"city": "category"})
    for frame in (
        CLEAN,
        nullable,
        CLEAN.set_index("id"),
        pl.from_pandas(CLEAN),
        pa.table(CLEAN),
        CLEAN.to_dict("list"),
    ):
        assert meaning(frame) == EXPECTED


def test_value_labels_make_categories_or_gaps(tmp_path):
    frame = pd.DataFrame({"sex": [1.0, 2] * 10, "age": [*range(40, 59), 999.0]})
    labels = {"sex": {1: "male", 2: "female"}, "age": {999: "refused"}}
    pyreadstat.write_sav(frame, str(tmp_path / "t.sav"), variable_value_labels=labels)
    sex, age = (typed_column(read_table(tmp_path / "t.sav"), name) for name in frame)
    assert sex.levels == ("female", "male")
    assert (np.nanmax(age.values), age.words) == (58, {"refused": 1})


def test_sheets(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        CLEAN.head(2).to_excel(book, sheet_name="Old", index=False)
        CLEAN.to_excel(book, sheet_name="New", index=False)
    assert meaning(path, sheet="new") == EXPECTED
    with pytest.raises(InputError, match=r"'Old' and 'New' of t\.xlsx have much the same columns"):
        read_table(path)
    with pytest.raises(InputError, match=r"no sheet 'Next'\. It has 'Old' and 'New'"):
        read_table(path, Reading(sheet="Next"))


def test_a_sheet_of_notes_is_no_rival(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="Costs", index=False)
        pd.DataFrame({"column": ["id"], "note": ["text"]}).to_excel(book, sheet_name="Notes", index=False)
    assert meaning(path) == EXPECTED
    assert "read the sheet 'Costs'" in read_table(path).notices[0].message


def test_spellings_merge_but_genotypes_and_none_stay():
    table = read_table(
        {
            "sex": ["Male", "male", "male.", "F", "n/a"],
            "gene": ["AA", "Aa", "aa", "None", "AA"],
            "share": ["12%", "7.5 %", None, "0%", "100%"],
        }
    )
    assert typed_column(table, "sex").levels == ("F", "Male")
    assert typed_column(table, "gene").levels == ("AA", "Aa", "aa", "None")
    assert np.nansum(typed_column(table, "share").values) == 119.5


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a;b\n1.234;x\n2.500;y\n", "decimal or a thousands mark"),
        ("a,b\n12%,x\n0.15,y\n30%,z\n", "mixes percentages"),
        ("a,b\n" + "1,x\n" * 9 + "2,y,z\n", "Row 11 of t.csv has 3 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "stray quote"),
        ("a,b\n", "no rows"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(content, said, tmp_path):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(InputError, match=said):
        typed_column(read_table(tmp_path / "t.csv"), "a")


def many_rows(path):
    with gzip.open(path := path / "t.csv.gz", "wb", 1) as stream:
        stream.writelines([b"a\n", *[b"1\n" * 10**6] * 21])
    return path


def many_columns(path):
    (path / "t.csv").write_text(",".join(f"c{at}" for at in range(100_001)) + "\n" + "1," * 100_000 + "1\n")
    return path / "t.csv"


def long_line(path):
    (path / "t.csv").write_text("a" * 10_000_001)
    return path / "t.csv"


def packed_parquet(path):
    parquet.write_table(pa.table({"a": pa.nulls(20_000_001, pa.int8())}), path / "t.parquet")
    return path / "t.parquet"


def stray_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


def packed_workbook(path):
    with zipfile.ZipFile(path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/big.xml", " ")
        # The size is judged as the archive states it, before anything is unpacked.
        book.getinfo("xl/big.xml").file_size = 1025 * 2**20
    return path / "t.xlsx"


PAST_A_LIMIT = {
    many_rows: "20,000,000 rows",
    many_columns: "100,000 columns",
    long_line: "10,000,000 characters",
    packed_parquet: "20,000,000 rows",
    stray_cell: "30,000,000 cells",
    packed_workbook: "1,073,741,824 bytes unpacked",
}


@pytest.mark.parametrize("make", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_by_name(make, tmp_path):
    with pytest.raises(InputError, match=f"limit of {PAST_A_LIMIT[make]}"):
        read_table(make(tmp_path))


PIECES = st.sampled_from(
    [
        "a",
        "1",
        "1,5",
        "1.5",
        "-",
        ",",
        ";",
        "\t",
        "\n",
        "\n",
        "\r",
        '"',
        " ",
        "%",
        "é",
        "\0",
        "Total",
        "NA",
        "1e999",
        "٣",
    ]
)


@given(st.binary(max_size=60) | st.lists(PIECES, max_size=40).map(lambda pieces: "".join(pieces).encode()))
def test_any_bytes_give_a_table_or_our_own_error(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(content)
    try:
        table = read_table(path)
        columns = [typed_column(table, name) for name in table.columns]
    except InputError:
        return
    assert {len(column.values) for column in columns} == {len(table)} != {0}


@given(st.lists(st.floats(-1e9, 1e9).map(lambda number: round(number, 2)), min_size=1, max_size=8), st.booleans())
def test_printed_numbers_come_back(tmp_path_factory, numbers, is_european):
    cells = [f"{number:,.2f}".translate(str.maketrans(",.", ".,") if is_european else {}) for number in numbers]
    (path := tmp_path_factory.getbasetemp() / "numbers.csv").write_text(
        "k;v\n" + "".join(f"x;{cell}\n" for cell in cells)
    )
    assert list(typed_column(read_table(path), "v").values) == numbers
