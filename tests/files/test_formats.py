"""What headers, encodings, Parquet folders and the files of statistics programs hold beyond plain cells."""

import codecs
import io
import zipfile
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import dataset, parquet

from anchormap import InputError
from anchormap.cli.checking import check, check_text
from anchormap.cli.options import CheckSettings
from anchormap.files.arrow_files import parquet_parts
from anchormap.files.reader import read_table, read_tables, stack
from anchormap.files.writing import write_csv
from anchormap.settings import OutcomeColumns, Reading
from anchormap.survival.reading import read_outcome
from anchormap.tables.columns import number_column, typed_column
from anchormap.tables.conditions import rows_meeting

NAMES = ["id", "time", "event", "age", "sex", "bmi"]
HEADER = ",".join(NAMES) + "\n"
ROWS = [[f"P{at}", str(10 * at), str(at % 2), str(50 + at), "FM"[at % 2], f"2{at}.5"] for at in range(1, 9)]
BODY = "".join(",".join(row) + "\n" for row in ROWS)


def cells(table):
    return {name: list(table.text(name)) for name in table.columns}


def read_text(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return read_table(tmp_path / "t.csv")


HEADERS = {
    "cBioPortal": "#Patient,Months,Status,Age,Sex,BMI\n#STRING,NUMBER,STRING,NUMBER,STRING,NUMBER\n#1,1,1,1,1,1\n"
    + HEADER,
    "one wide comment": "#Patient,Months,Status,Age,Sex,BMI\n" + HEADER,
    "prose": '# a, b, c, d, e, f, g, h, i, j, k, l\n# see,"notes" below\n' + HEADER,
    "many comments": "# made by, a program\n" * 100 + HEADER,
    "groups": "Patient,Outcome,,Baseline,,\n" + HEADER,
    "nearly full groups": "Patient,Outcome,,Years,Gender,Size\n" + HEADER,
    "merged downwards": "id,Outcome,,age,sex,bmi\n,time,event,,,\n",
    "half and half": "id,Outcome,,Baseline,,bmi\n,time,event,age,sex,\n",
    "mostly lower": "id,Outcome,,Baseline,,\n,time,event,age,sex,bmi\n",
    "under a title": "The cohort,,,,,\nid,Outcome,,Baseline,,bmi\n,time,event,age,sex,\n",
    "repeated by pandas": "Patient,Outcome,Outcome,Baseline,Baseline,Baseline\n" + HEADER,
    "saved again by pandas": "id,Outcome,Unnamed: 2,age,sex,bmi\n,time,event,,,\n",
}


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("way", HEADERS)
def test_comments_and_two_header_rows(way, separator, tmp_path):
    table = read_text(tmp_path, (HEADERS[way] + BODY).replace(",", separator))
    assert cells(table) == pd.DataFrame(ROWS, columns=NAMES).to_dict("list")


@pytest.mark.parametrize("above", ["", "## version 4\n## source x\n"])
def test_a_header_may_start_with_a_hash(above, tmp_path):
    table = read_text(tmp_path, f"{above}#{HEADER}{BODY}")
    assert (list(table.columns), len(table)) == (["#id", *NAMES[1:]], 8)


def test_a_nameless_column_takes_no_row_into_the_header(tmp_path):
    table = read_text(tmp_path, HEADER.replace("event", "") + "P0,NA,NA,NA,F,NA\n" + BODY)
    assert (list(table.columns), len(table)) == (["id", "time", "unnamed 3", *NAMES[3:]], 9)


def test_merged_cells_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "Baseline", None, "Month 6", None], [None, "sbp", "age", "sbp", "bmi"], *[[7, 1, 2, 3, 4]] * 5]:
        book.active.append(row)
    for span in ("A1:A2", "B1:C1", "D1:E1"):
        book.active.merge_cells(span)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert (list(table.columns), len(table)) == (["id", "Baseline sbp", "age", "Month 6 sbp", "bmi"], 5)


def test_a_repeated_name_is_refused_only_where_it_is_asked_for_and_in_doubt(tmp_path):
    table = read_text(tmp_path, "id,time,id,time\n1,5,1,50\n2,6,2,60\n")
    assert stack([table, table]).find("ID", "--id") == "id"
    with pytest.raises(InputError, match=r"more than one column named 'time' \(--time\): columns 2 and 4"):
        table.find("time", "--time")


def test_encodings(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("город,n\nМосква,1\nТверь,2\n".encode("cp1251"))
    (dictionary := tmp_path / "d.csv").write_bytes("column,name\nn,Число\n".encode("cp1251"))
    assert "Windows-1252. If its letters look wrong" in check_text(check([path], CheckSettings())[0])
    found = check([path], CheckSettings(encoding="Windows-1251", dictionary=dictionary))[0]
    assert "Москва, Тверь" in check_text(found)
    assert "encoding Windows-1251" in check_text(found)
    assert list(found.draft["name"]) == ["город", "Число"]
    for wrong, said in {"klingon": "is unknown", "hex": "is unknown", "utf-8": "Name its encoding"}.items():
        with pytest.raises(InputError, match=said):
            read_table(path, Reading(encoding=wrong))
    path.write_bytes("город\nТверь\n".encode("utf-8-sig"))
    assert cells(read_table(path, Reading(encoding="cp1251"))) == {"город": ["Тверь"]}


@pytest.mark.parametrize("blocks", [["a", "b"], ["é", "ü"], ["a", "b", "é", "c", "ü"]])
@pytest.mark.parametrize("length", [1, 5_000_000])
def test_our_files_have_a_byte_order_mark_only_beyond_ascii(blocks, length):
    blocks = [text * length for text in blocks]
    stream = io.BytesIO()
    for at, text in enumerate(blocks):
        write_csv(pd.DataFrame({"id": [text]}), stream, header=at == 0)
    plain = "".join(f'"{text}"\n' for text in ["id", *blocks]).encode()
    assert stream.getvalue() == codecs.BOM_UTF8 * (not plain.isascii()) + plain


def test_a_parquet_folder_is_read_as_pyarrow_reads_it(tmp_path):
    whole = pa.table({"x": [1, 2, 3, 4], "site": ["A", "St John's/2", None, "A"], "year": [2020, 2021, 2020, 2021]})
    parquet.write_to_dataset(whole, folder := tmp_path / "_cohort", partition_cols=["site", "year"])
    for stray in ("_temporary/0/part.parquet", "site=A/.part.parquet"):
        (folder / stray).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(whole, folder / stray)
    (folder / "_SUCCESS").touch()
    expected = cells(read_table(dataset.dataset(folder, partitioning="hive").to_table()))
    assert sorted(expected["x"]) == ["1", "2", "3", "4"]
    assert cells(read_table(folder)) == cells(stack(read_tables(parquet_parts(folder)))) == expected


def test_long_decimals_bytes_and_lists(tmp_path):
    ids = [123456789012345678, 123456789012345679]
    columns = {
        "id": pa.array(map(Decimal, ids), pa.decimal128(18, 0)),
        "scaled": pa.array(map(Decimal, ids), pa.decimal128(38, 10)),
        "cost": [Decimal("1.10"), None],
        "raw": [b"\xff\x00", b"text"],
        "visits": [[1], [2, 3]],
    }
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    table, texts = read_table(tmp_path / "t.parquet"), list(map(str, ids))
    assert cells(table) == {"id": texts, "scaled": texts, "cost": ["1.1", None], "raw": ["ff00", "text"]}
    assert "'visits'" in table.notices[0].message
    with pytest.raises(InputError, match="holds lists"):
        table.find("visits", "--embedding")


def labelled(path, columns, labels):
    pd.DataFrame(columns).to_stata(path, write_index=False, value_labels=labels)
    return read_table(path)


def test_labels_erase_no_value_and_name_what_codes_do(tmp_path):
    columns = {"time": [3, 4, 5, 6], "event": [0, 1, 1, 0], "smokes": [0, 0, 5, 20], "pain": [0, 3, 7, 10]}
    labels = {"event": {0: "Alive", 1: "Died"}, "smokes": {0: "none"}, "pain": {0: "no pain", 10: "worst"}}
    table = labelled(tmp_path / "t.dta", columns, labels)
    assert [list(typed_column(table, name).values) for name in ("smokes", "pain")] == [[0, 0, 5, 20], [0, 3, 7, 10]]
    assert typed_column(table, "event").levels == ("Alive", "Died")
    assert list(number_column(table, "event").values) == columns["event"]
    for value in (None, 1, "1", "died"):
        assert (
            list(read_outcome(table, OutcomeColumns(time="time", event="event", event_value=value)).outcome.event)
            == columns["event"]
        )
    for condition in ("event == 0 and pain == 10", "event == Alive and pain == worst", "smokes != none and pain > 7"):
        assert list(rows_meeting(condition, lambda name: typed_column(table, name))) == [0, 0, 0, 1]


def test_labels_that_reverse_the_codes_are_not_taken_as_plain(tmp_path):
    table = labelled(tmp_path / "t.dta", {"time": [3, 4], "event": [0, 1]}, {"event": {0: "Died", 1: "Alive"}})
    with pytest.raises(InputError, match="--event-value"):
        read_outcome(table, OutcomeColumns(time="time", event="event"))


def test_files_that_label_differently_stack(tmp_path):
    first = labelled(tmp_path / "a.dta", {"n": [0, 0], "arm": [1, 2]}, {"n": {0: "none"}, "arm": {1: "A", 2: "B"}})
    second = labelled(tmp_path / "b.dta", {"n": [0, 9], "arm": [1, 1]}, {"n": {0: "none"}, "arm": {1: "B"}})
    assert cells(table := stack([first, second])) == {"n": ["0", "0", "0", "9"], "arm": ["A", "B", "B", "B"]}
    assert typed_column(table, "n").levels is None


@pytest.mark.parametrize(
    ("suffix", "form", "number"),
    [
        ("dta", "%td", 21_915),
        ("dta", "%tdDD/NN/CCYY", 21_915),
        ("dta", "%-tdMon_dd,_CCYY", 21_915),
        ("dta", "%tcDDmonCCYY_HH:MM", 21_915 * 86_400_000),
        ("dta", "%tm", 720),
        ("dta", "%tq", 240),
        ("xpt", "WORDDATE18.", 21_915),
        ("xpt", "MONYY7.", 21_915),
        ("xpt", "DATEAMPM22.", 21_915 * 86_400),
        ("sav", "MOYR8", 159_690 * 86_400),
    ],
)
def test_dates_count_from_their_own_epoch(suffix, form, number, tmp_path):
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    write(
        pd.DataFrame({"seen": [number, None], "n": [1, 2]}),
        str(path := tmp_path / f"t.{suffix}"),
        variable_format={"seen": form},
    )
    assert cells(read_table(path)) == {"seen": ["2020-01-01 00:00:00", None], "n": ["1", "2"]}


@pytest.mark.parametrize(
    ("suffix", "form", "day"), [("dta", "%tcHH:MM:SS", 86_400_000), ("sav", "TIME8", 86_400), ("xpt", "TIME8.", 86_400)]
)
def test_durations_are_whole(suffix, form, day, tmp_path):
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    frame = pd.DataFrame({"stay": [0.25 * day, 3.5 * day, None], "n": [1, 2, 3]})
    write(frame, str(path := tmp_path / f"t.{suffix}"), variable_format={"stay": form})
    stay = number_column(read_table(path), "stay")
    assert (list(stay.values[:2]), stay.known[2], stay.unit) == ([0.25, 3.5], False, "days")


@pytest.mark.parametrize("word", ["Да", "Тверь", "é", "日本"])
def test_valid_utf_8_is_utf_8(word, tmp_path):
    (tmp_path / "t.csv").write_bytes(f"a,b\n{word},1\n".encode())
    assert cells(read_table(tmp_path / "t.csv"))["a"] == [word]


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_an_id_that_pandas_keeps_as_a_range(suffix, tmp_path):
    frame = pd.DataFrame({"x": [7, 8, 9]}, index=pd.RangeIndex(10, 16, 2, name="id"))
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"t.{suffix}")
    assert cells(read_table(path)) == {"id": ["10", "12", "14"], "x": ["7", "8", "9"]}


def test_trailing_commas_name_no_column(tmp_path):
    assert read_text(tmp_path, "12,36,\n0.9,0.7,\n0.8,0.5,\n").named == ["12", "36"]


@pytest.mark.parametrize("rows", [1, 6])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_row_of_units_gives_the_units(rows, suffix, tmp_path):
    frame = pd.DataFrame([["[Months]", None], *[[3 + at, 1] for at in range(rows)]], columns=["time", "event"])
    getattr(frame, "to_csv" if suffix == "csv" else "to_excel")(path := tmp_path / f"t.{suffix}", index=False)
    read = read_outcome(read_table(path), OutcomeColumns(time="time", event="event"))
    assert (list(read.outcome.time), read.unit) == (list(range(3, 3 + rows)), "months")


def test_a_first_row_of_limits_is_data(tmp_path):
    assert len(read_text(tmp_path, "id,age,crp\nP0,>89,<5\n" + "P1,60,7\n" * 5)) == 6


def open_document(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table")
    )
    sheet = f'<office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body>{sheet}</office:body></office:document-content>",
        )
    return path


def test_a_far_cell_of_an_open_document_is_refused_and_empty_padding_is_not(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    gap = '<table:table-cell table:number-columns-repeated="1000"/>'
    near = f"<table:table-row>{cell}{gap}</table:table-row>" * 3
    near += f'<table:table-row table:number-rows-repeated="90000">{gap}</table:table-row>'
    assert len(read_table(open_document(tmp_path / "t.ods", near))) == 2
    with pytest.raises(InputError, match="limit of 30,000,000 cells"):
        read_table(open_document(tmp_path / "t.ods", f"{near}<table:table-row>{gap}{cell}</table:table-row>"))
