"""The layout of text files: what should give the clean table, and what must be refused."""

import bz2
import csv
import gzip
import io
import lzma
import os
import sys
import threading
import zipfile
from datetime import date

import polars as pl
import pytest

from tabwise import read_table
from tabwise.table import limits
from tabwise.table.files import ReadError, ReadWarning

pytestmark = pytest.mark.usefixtures("any_blocks")

CLEAN = (
    "id,name,joined,price,active,zip\n"
    "1,José,2024-01-15,1234.5,true,01234\n"
    "2,Ann Lee,2024-02-03,,false,75001\n"
    "3,,2024-12-25,-0.75,true,00501\n"
    "4,Zoë,2023-07-04,8.25,false,\n"
)
EXPECTED = {
    "id": [1, 2, 3, 4],
    "name": ["José", "Ann Lee", None, "Zoë"],
    "joined": [date(2024, 1, 15), date(2024, 2, 3), date(2024, 12, 25), date(2023, 7, 4)],
    "price": [1234.5, None, -0.75, 8.25],
    "active": [True, False, True, False],
    "zip": ["01234", "75001", "00501", None],
}
HEADER, BODY = CLEAN.split("\n", 1)


def each_cell(form, separator=","):
    rows = (line.split(",") for line in CLEAN.splitlines())
    return "".join(separator.join(map(form.format, row)) + "\n" for row in rows)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n2", "\r2").replace("\n3", "\r\n3"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n3", "\n\n  \n3") + "\n\n",
    "empty rows": CLEAN.replace("\n3", "\n,,,,,\n3") + ",,,,,\n" * 9,
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "empty column first": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "separator after data only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "separator after header only": HEADER + ",\n" + BODY,
    "title": "Customers\n\n" + CLEAN,
    "padded title": "Customers 2024,,,,,\n,,,,,\n" + CLEAN,
    "comments": "# Exported today\n# By the shop\n" + CLEAN,
    "all quoted": each_cell('"{}"'),
    "spaces": each_cell(" {} "),
    "spaces around quotes": each_cell(' "{}" '),
    "no-break space": CLEAN.replace("Ann Lee", "Ann\xa0Lee"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "line end in a cell": CLEAN.replace("Ann Lee", '"Ann\r\nLee"'),
    "DOS end of file": CLEAN + "\x1a",
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped({"a/t.csv": CLEAN, "__MACOSX/._t.csv": "x"}),
}
SAME_WITH_WARNING = {
    **{f"read as {name}": CLEAN.encode(name) for name in ("cp1252", "utf-16-le", "utf-16-be")},
    "line 6, a row of totals": CLEAN + "Total,,,1242.0,,\n",
    "line 6, a row of totals .*1 more": CLEAN + "Total,,,1242.0,,\nAverage,,,414,,\n",
    "header is on line 4": "By:,a,b,c,d,e\nOn:,2024-01-05,,,,\n\n" + CLEAN,
    "header is on line 2": "Who,,,What,,\n" + CLEAN,
    "header comes again on line 4": CLEAN.replace("\n3", f"\n{HEADER}\n3"),
    "3 lines of text below the table, from line 6": CLEAN + "________\nMade up, all\nEnd,,,,,\n",
    "1 line of text below the table, from line 7": CLEAN + ",,,,,\nSource: the shop,,,,,\n",
    "line 2, which holds only dashes": f"{HEADER}\n-,-,-,--,-,-\n{BODY}",
    "text below the table, from line 7": CLEAN + "\n(4 rows affected)\n",
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_table(read, name):
    assert read(SAME[name]) == EXPECTED


@pytest.mark.parametrize("warning", SAME_WITH_WARNING)
def test_the_same_table_with_a_warning(read, warning):
    with pytest.warns(ReadWarning, match=warning):
        assert read(SAME_WITH_WARNING[warning]) == EXPECTED


@pytest.mark.parametrize("last", ["Total (all),9,60", "Mean,3,20"])
def test_a_summary_under_another_label_must_be_borne_out(read, set_block_bytes, last):
    set_block_bytes(4096)
    rows = "shop,a,b\nx,1,10\ny,2,20\nz,6,30\n"
    with pytest.warns(ReadWarning, match="line 5, a row of totals"):
        assert read(rows + last)["a"] == [1, 2, 6]
    assert len(read(rows + last + "0")["a"]) == 4


def test_aligned_columns_between_remarks(read):
    rows = "a   b\n" + "".join(f"{n}  {n}.5\n" for n in range(8))
    expected = {"a": list(range(8)), "b": [n + 0.5 for n in range(8)]}
    assert read(f"The table of things\n{rows}") == expected
    with pytest.warns(ReadWarning, match="text below the table"):
        assert read(f"{rows}______\nMade up by us\n") == expected


@pytest.mark.parametrize("content", ["a::b\nx::1\n", '"a,b"\n"x,1"\n', "a  b\n0  x  1\n1  y  2\n"])
def test_columns_that_stay_in_one_cell_are_reported(read, content):
    with pytest.warns(ReadWarning, match="Each line was read as one cell"):
        assert len(read(content)) == 1


def test_a_row_of_units(read, set_block_bytes):
    set_block_bytes(4096)
    with pytest.warns(ReadWarning, match="line 2, which holds units such as 'EUR'"):
        assert read(f"{HEADER}\n,,,EUR,,\n{BODY}") == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a,b\n5" pipe,1\n6" pipe,2\n', {"a": ['5" pipe', '6" pipe'], "b": [1, 2]}),
        ('a,b\n"x ""y"", z",1\nw,2\n', {"a": ['x "y", z', "w"], "b": [1, 2]}),
        ("km, total;b\n1,5;2,5\n3,5;4,5\n", {"km, total": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("tags,n\na|b,1\nc|d,2\n", {"tags": ["a|b", "c|d"], "n": [1, 2]}),
        ("price\n1,5\n2,25\n", {"price": [1.5, 2.25]}),
        ("full name\nAnn Lee\nBo Ek\n", {"full name": ["Ann Lee", "Bo Ek"]}),
        ("a  b\n 1   2\n30  40\n", {"a": [1, 30], "b": [2, 40]}),
        ("a \t b\t\tc\n1\t2   3\n4 5\t\t6\n", {"a": [1, 4], "b": [2, 5], "c": [3, 6]}),
        ("a\xa0b\n1\u20032\n", {"a": [1], "b": [2]}),
        ("city   n\nSan Jose  1\nRome      2\n", {"city": ["San Jose", "Rome"], "n": [1, 2]}),
        ("full name\tn\nAnn Lee\t1\n", {"full name": ["Ann Lee"], "n": [1]}),
        ("*,^a$,x[0]<1\n1,2,3\n", {"*": [1], "^a$": [2], "x[0]<1": [3]}),
        (",a\n0,5\n1,6\n", {"column_1": [0, 1], "a": [5, 6]}),
        ("0,1,2\n5,3,4\n", {"0": [5], "1": [3], "2": [4]}),
        ("land,2020,2021\nChad,7,3\n", {"land": ["Chad"], "2020": [7], "2021": [3]}),
        ("# of rooms,b\n1,2\n3,4\n", {"# of rooms": [1, 3], "b": [2, 4]}),
        ("a,b\nx^,1\nx^,2\n", {"a": ["x^", "x^"], "b": [1, 2]}),
        ("firm,n\nShell,3\nTotal,5\n", {"firm": ["Shell", "Total"], "n": [3, 5]}),
        ("a,b\nx,\ny,z\n", {"a": ["x", "y"], "b": [None, "z"]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_what_only_looks_like_a_fault(read, content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1251", "Москва и область"),
        ("cp932", "東京都のデータです"),
        ("cp949", "서울특별시 강남구"),
    ],
)
def test_other_scripts(read, encoding, word):
    content = ("city,n\n" + f"{word},1\n" * 20).encode(encoding)
    with pytest.warns(ReadWarning, match="not UTF-8"):
        assert read(content)["city"] == [word] * 20
    assert read(content, encoding=encoding)["city"] == [word] * 20


@pytest.mark.parametrize("word", ["Köln", "São Paulo", "£12", "25°C", "it\u2019s", "±3"])
def test_one_western_word_is_not_taken_for_another_script(read, word):
    content = f"name,price\nRome,1.25\n{word},3.5\n"
    assert read(content, types={"name": "text"})["name"] == ["Rome", word]
    with pytest.warns(ReadWarning, match="read as cp1252.*encoding="):
        assert read(content.encode("cp1252"), types={"name": "text"})["name"] == ["Rome", word]


@pytest.mark.parametrize("cell", ["Ã©", "│─┼①②", "😊" * 3000, "東京 " * 3000, "é\0"], ids=range(5))
def test_valid_utf8_is_never_read_as_anything_else(read, cell):
    rows = "".join(f"{n},plain\n" for n in range(20))
    assert read(f"n,a\n{rows}20,{cell}", types={"a": "text"})["a"][-1] == cell


def test_one_word_all_along_the_first_row_is_data_unless_it_is_a_unit(read, set_block_bytes):
    set_block_bytes(4096)
    with pytest.warns(ReadWarning, match="'unknown' on line 2, which is not a number"):
        assert read("a,b\nunknown,unknown\n1,2\n3,4\n")["a"] == [None, 1, 3]
    with pytest.warns(ReadWarning, match="holds units such as 'cm'"):
        assert read("a,b\ncm,cm\n1,2\n3,4\n")["a"] == [1, 3]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (";Day;Day\n;31.12.2001;31.12.2002", ["column_1", "31.12.2001", "31.12.2002"]),
        ("id;Size;Size\n;min;max", ["id", "min", "max"]),
    ],
)
def test_names_under_repeated_group_names(read, header, names):
    with pytest.warns(ReadWarning, match="header is on line 2"):
        table = read(f"{header}\nx;1;2\ny;3;4\n")
    assert table == dict(zip(names, [["x", "y"], [1, 3], [2, 4]], strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_stray_byte_costs_one_character(read, set_block_bytes, encoding):
    set_block_bytes(4096)
    start = "a,b\n" + "été à Noël,1\n" * 400
    content = start.encode(encoding) + b"x\x81y,2\n" + "€,3\n".encode(encoding)
    with pytest.warns(ReadWarning) as said:
        assert read(content)["a"] == ["été à Noël"] * 400 + ["x\ufffdy", "€"]
    assert "The byte 0x81" in str(said[-1].message)


def test_a_stray_byte_among_the_first_accents_is_not_passed_over(read):
    content = "a,b\nété à Noël,1\n".encode() + b"x\x81y,2\n"
    with pytest.warns(ReadWarning, match="not UTF-8 and was read as .*encoding="):
        read(content)
    with pytest.raises(ReadError, match=r"not valid utf-8 .*0x81"):
        read(content, encoding="utf-8")


def test_no_setting_of_the_process_changes(read, set_block_bytes):
    set_block_bytes(1 << 23)
    limit = csv.field_size_limit()
    assert read('a,b\n5" ' + "x" * limit + ",1\n")["a"] == ['5" ' + "x" * limit]
    assert csv.field_size_limit() == limit


def test_short_lines_under_a_wide_header_are_refused_before_padding(write, set_block_bytes):
    set_block_bytes(1 << 23)
    content = ",".join(f"c{n}" for n in range(1000)) + "\n" + ("1," * 999 + "1\n") * 500
    with pytest.raises(ReadError, match="shorter than the header"):
        read_table(write(content + "1\n" * 1_000_000))


def test_the_first_accent_can_lie_beyond_the_sample(read, set_block_bytes):
    set_block_bytes(100_000)
    with pytest.warns(ReadWarning, match="cp1252"):
        table = read(b"city,n\n" + b"Rome,1\n" * 90_000 + "Zürich,2\n".encode("cp1252"))
    assert table["city"][-1] == "Zürich"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", r"line 3 has 2 cells where the header has 3.*ragged='fill'"),
        ("a,b,c\n1,2,3\n4,5,6,7\n8,9,0\n", "line 3 has 4 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4 has 2 cells"),
        ("a,b,c\n1,2,3\nsome words\n6,7,8\n", "line 3 has 1 cell "),
        ('a,b\n"x\ny",1\n"p,q"\nz,2\n', "line 4 has 1 cell "),
        ("a,b\r1,2\r\r3\r4,5\r", "line 4 has 1 cell "),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 .* both named 'a'.*number_repeats=True"),
        ('a,b\nx,1\n"y,2\nz,3\n', "line 3 opens a quote that is never closed.*no_quotes"),
        ('a,b\n"x,1\ny,2\n"z,3\n', "quote opened on line 2 runs on to line 4"),
        ('Title\na,"b\nx,"y",1\nz,"w\n', "quote"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "line 1 looks like data.*header_line=0"),
        ("% A note\n@RELATION r\n@attribute a real\n@data\n1\n", "ARFF"),
        ("", "empty"),
        ("\n \n", "empty"),
        (bytes(range(256)) * 4, "neither text"),
        ("<!DOCTYPE html><p>Not found", "HTML"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "must hold one table"),
    ],
)
def test_refusals_name_the_cause_and_place(read, content, message):
    with pytest.raises(ReadError, match=rf"0\.csv: .*{message}"):
        read(content)


def test_settings_settle_the_refusals(read):
    ragged = "a,b\n1,2\n3\n4,5,6\n7,8\n"
    with pytest.warns(ReadWarning, match="Padded or cut 2 rows .* line 3"):
        assert read(ragged, ragged="fill") == {"a": [1, 3, 4, 7], "b": [2, None, 5, 8]}
    with pytest.warns(ReadWarning, match="Left out 2 rows"):
        assert read(ragged, ragged="skip") == {"a": [1, 7], "b": [2, 8]}
    assert read("a,a,a_2\n1,2,3\n", number_repeats=True) == {"a": [1], "a_2_": [2], "a_2": [3]}
    assert read('a,b\n"x,1\ny,2\n', no_quotes=True) == {"a": ['"x', "y"], "b": [1, 2]}
    assert read("5,3\n4,2\n", header_line=0) == {"x0": [5, 4], "x1": [3, 2]}
    assert read("p,q\na,b\nc,d\n", header_line=2) == {"a": ["c"], "b": ["d"]}
    assert read("a~b\n1~2\n", separator="~") == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sheet": "a"}, "sheet= has no meaning"),
        ({"decimal": "dot"}, "use one of 'point', 'comma'"),
        ({"separator": "::"}, "one ASCII character"),
        ({"encoding": "klingon"}, "not known"),
        ({"encoding": "ascii"}, "not valid ascii"),
        ({"header_line": 99}, "line 99"),
        ({"types": {"nmae": "text"}}, "no column 'nmae'.*nearest is 'name'"),
        ({"types": {"id": "integer"}}, "cannot be 'integer'"),
    ],
)
def test_no_setting_is_passed_over(read, options, message):
    with pytest.raises(ReadError, match=message):
        read(CLEAN, **options)


def test_streams(monkeypatch):
    expected = pl.DataFrame(EXPECTED)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["gzip"])))
    for source in ("-", io.StringIO(CLEAN), io.BytesIO(SAME["utf-16"])):
        assert read_table(source).equals(expected)


def test_a_full_disk_names_the_copy_of_a_stream():
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, before[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*tabwise-"):
            read_table(io.StringIO(CLEAN))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()])
    writer.start()
    assert read_table(pipe).equals(pl.DataFrame(EXPECTED))
    writer.join()


def test_limits(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DENSE_COLUMNS", 5)
    with pytest.raises(ReadError, match="6 columns, and the limit is 5"):
        read(CLEAN)
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 1000)
    with pytest.raises(ReadError, match="line 3 is longer than the limit"):
        read('a,b\n1,2\n"' + "x,3\n" * 500)
    monkeypatch.setattr(limits, "UNPACKED_BYTES", 1000)
    with pytest.raises(ReadError, match="unpacks to more than"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 100_000))
