import csv
import gzip
import io
import json

import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import comity
from comity.files import streams
from comity.files.columns import guess_text, text_column
from comity.files.formats import ReadOptions, find_files
from comity.files.reading import read_whole
from comity.files.rendering import delimited_lines
from comity.files.writing import write_table

ROWS = [
    ["id", "text", "label"],
    ["007", "NA", "0"],
    ["1234567890123456789", 'She said "no", twice;\nthen left', "1"],
    ["3", "null", "0"],
    ["4", "Café au lait isn’t on the menu, naïve friend", "1"],
]
CLEAN = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def delimited(rows=ROWS, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="file.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_whole([tmp_path / name], ReadOptions(**options))[0].to_pylist()

    return read


@pytest.mark.parametrize(
    "content",
    [
        delimited(),
        delimited().rstrip("\n"),
        delimited(delimiter=";"),
        delimited(delimiter="\t"),
        delimited(delimiter="|", quoting=csv.QUOTE_ALL),
        delimited(lineterminator="\r\n"),
        delimited().encode("utf-8-sig"),
        delimited(delimiter="\t").encode("utf-16"),
        delimited().encode("cp1252"),
        "Export of comments, March\n\n" + delimited(),
        "Comments,,\n,,\n" + delimited(),
        "sep=;\n" + delimited(delimiter=";"),
        delimited([ROWS[0], [], ROWS[1], ["", "", ""], *ROWS[2:], []]),
        delimited([[" id", "text ", " label "], *ROWS[1:]]),
        delimited(delimiter="|")
        .replace("|", ", ")
        .replace("Café au lait isn’t on the menu, naïve friend", f'"{ROWS[4][1]}"'),
        gzip.compress(delimited().encode()),
        pa.compress(delimited().encode(), "zstd", asbytes=True),
    ],
    ids=range(17),
)
def test_a_file_as_people_save_it(read, content):
    assert read(content) == CLEAN


@pytest.mark.parametrize("stray", ['5" nails', '"Quoted" he said', '"never closed', 'ends with "'])
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_stray_quotes_stay_and_swallow_nothing(read, stray, delimiter):
    rows = [["id", "text"], ["1", stray], ["2", "plain"], ["3", 'a "b" c']]
    assert [row["text"] for row in read("\n".join(map(delimiter.join, rows)))] == [stray, "plain", 'a "b" c']


def test_records_may_straddle_blocks(read, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 200)
    assert read(delimited(ROWS + ROWS[1:] * 50), encoding="utf-8") == CLEAN * 51
    with pytest.raises(comity.DataError, match="line 257: found 4 cells"):
        read(delimited(ROWS + ROWS[1:] * 50) + "5,one, two,1\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("id,text\n1,a b\n2\n3,c\n", "a.csv", "a.csv, line 3: found 1 cells"),
        ("", "a.csv", "is empty"),
        ('{"text": "a"}\n{"text": \n', "a.jsonl", "line 2, column"),
        ("[" * 10**5, "a.json", "nested too deeply"),
        (b"PAR1 and no more", "a.parquet", "Cannot read"),
        (b"PK\x03\x04 and no more", "a.xlsx", "Cannot read"),
        (gzip.compress(b"text\n" * 9999)[:40], "a.csv.gz", "Cannot read"),
        (b"id,text\n" + b"1,plain\n" * 300_000 + b"2,caf\xe9\n", "a.csv", "line 300002.*--encoding"),
        (gzip.compress(b"a" * 2**26), "a.txt.gz", "line over the limit"),
    ],
    ids=range(9),
)
def test_a_bad_file_is_explained(read, content, name, message):
    with pytest.raises(comity.DataError, match=message):
        read(content, name)


def test_plain_text_is_a_table_only_if_its_header_says_so(read):
    assert read('a, "b\n\nc\n', "a.txt") == [{"text": 'a, "b'}, {"text": ""}, {"text": "c"}]
    assert read("who\tsaid\nme\thi\n".encode("utf-16"), "a.txt", columns=("Said",)) == [{"who": "me", "said": "hi"}]
    assert read("text\nwell, then\nno\n") == [{"text": "well, then"}, {"text": "no"}]


def test_json_keeps_every_value(read, tmp_path):
    records = [
        {"id": 1234567890123456789, "at": "2020-01-01", "n": 1, "data": {"body": "hi \ud83d"}, "huge": 2**70},
        {"id": 2, "at": "2020-01-02", "n": 1.5, "data": {"body": "yo", "tags": [1]}, "late": True},
    ]
    for name, content in (
        ("a.jsonl", "\n\n".join(map(json.dumps, records))),
        ("b.jsonl", "\r".join(map(json.dumps, records))),
        ("a.json", json.dumps({"comments": records}, indent=1)),
    ):
        read(content, name)
        table = read_whole([tmp_path / name], ReadOptions())[0]
        assert text_column(table, "data.body", name).to_pylist() == ["hi ?", "yo"]
        write_table(table, tmp_path / "out.json")
        written = json.loads((tmp_path / "out.json").read_text())
        assert repr([{key: value for key, value in record.items() if value is not None} for record in written]) == repr(
            records
        )


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl.zst", "a.json", "a.parquet", "a.feather", "a.xlsx"])
def test_every_format_reads_what_it_wrote(tmp_path, name):
    write_table(pa.Table.from_pylist(CLEAN), tmp_path / name)
    assert read_whole([tmp_path / name], ReadOptions())[0].to_pylist() == CLEAN


def test_workbooks(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet("March")
        sheet.write("A1", "Our comments")
        for number, row in enumerate([["id", "text", "label"], ["007", "hi there", 1], [], [8, 42, 0]], 2):
            sheet.write_row(number, 0, row)
        book.add_worksheet("Read me").write("A1", "Exported by the forum")
        book.add_worksheet("April").write_column(0, 0, ["text", "hello"])
    with pytest.raises(comity.DataError, match="--sheet with one of: 'March', 'April'"):
        read_whole([tmp_path / "a.xlsx"], ReadOptions())
    rows = read_whole([tmp_path / "a.xlsx"], ReadOptions(sheet="March"))[0].to_pylist()
    assert rows == [{"id": "007", "text": "hi there", "label": "1"}, {"id": "8", "text": "42", "label": "0"}]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    formulas, numbers = (
        ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =x", "\t=x"],
        ["-5", "+1.5e-3", "-0,5", "a=b", "<r>x</r>"],
    )
    table = pa.table({"text": formulas + numbers})
    content, escaped = delimited_lines(table, ",", escape=True)
    assert [row[0] for row in csv.reader(io.StringIO(bytes(content).decode()))] == [
        f"'{text}" for text in formulas
    ] + numbers
    assert escaped == len(formulas)
    write_table(table, tmp_path / "a.xlsx")
    assert read_whole([tmp_path / "a.xlsx"], ReadOptions())[0].to_pylist() == table.to_pylist()


@given(st.lists(st.lists(st.text('ab ,;"\n\r\té=', max_size=70), min_size=2, max_size=2), min_size=1, max_size=5))
def test_any_text_survives_csv(tmp_path_factory, rows):
    rows = [[str(number), *row] for number, row in enumerate(rows)]
    table = pa.table(list(zip(*rows, strict=True)), ["id", "text", "more"])
    content = bytes(delimited_lines(table, ",", escape=False)[0])
    assert list(csv.reader(io.StringIO(content.decode(), newline=""))) == rows
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(b"id,text,more\n" + content)
    assert [[cell or "" for cell in row.values()] for row in read_whole([path], ReadOptions())[0].to_pylist()] == rows


def test_the_text_column_is_found_or_the_candidates_are_listed():
    prose = ["this is one sentence", "and here is another"]
    assert guess_text(pa.table({"id": ["a", "b"], "utterance": prose}), "f") == "utterance"
    assert guess_text(pa.table({"title": prose, "Comment Text": prose}), "f") == "Comment Text"
    with pytest.raises(comity.DataError, match="one of: 'question', 'answer'"):
        guess_text(pa.table({"id": [1, 2], "question": prose, "answer": prose}), "f")
    with pytest.raises(comity.DataError, match="no header"):
        guess_text(pa.table({"1": [2, 3], "the very first comment": prose}), "f")


def test_globs_and_folders(tmp_path):
    for name in ("b.csv", "a.csv", "deep/c.jsonl.gz", ".hidden.csv", "_SUCCESS", "notes.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_files([tmp_path]) == [str(tmp_path / name) for name in ("a.csv", "b.csv", "deep/c.jsonl.gz")]
    assert find_files([tmp_path / "*.csv", tmp_path / "a.csv"]) == [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    with pytest.raises(comity.DataError, match="no file"):
        find_files([tmp_path / "*.parquet"])
