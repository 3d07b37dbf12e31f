import bz2
import csv
import gzip
import io
import json
import lzma
import random
import zipfile

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import comity
from comity.files import streams
from comity.files.columns import guess_text, text_column
from comity.files.formats import ReadOptions
from comity.files.locations import find_files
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
SEEDS = 60
CLEAN = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]


def delimited(rows=ROWS, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def zstd_with_long_window(content):
    """One raw block, in a frame that asks for a window of 2 GB."""
    return b"\x28\xb5\x2f\xfd\x00\xa8" + (len(content) << 3 | 1).to_bytes(3, "little") + content


@pytest.fixture
def read(tmp_path):
    def read(content, name="file.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        whole = read_whole([tmp_path / name], ReadOptions(**options))
        read.notes = "\n".join(whole.notes)
        return whole.table.to_pylist()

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
        delimited([ROWS[0], [], ROWS[1], [], *ROWS[2:], []]),
        delimited([[" id", "text ", " label "], *ROWS[1:]]),
        delimited(delimiter="|")
        .replace("|", ", ")
        .replace("Café au lait isn’t on the menu, naïve friend", f'"{ROWS[4][1]}"'),
        gzip.compress(delimited().encode()),
        pa.compress(delimited().encode(), "zstd", asbytes=True),
        zstd_with_long_window(delimited().encode()),
        bz2.compress(delimited().encode()),
        lzma.compress(delimited().encode()),
        zipped(**{"a.csv": delimited(), "__MACOSX/._a.csv": "Finder's"}),
        delimited().encode("utf-32"),
    ],
    ids=range(22),
)
def test_a_file_as_people_save_it(read, content):
    assert read(content) == CLEAN


@pytest.mark.parametrize("stray", ['5" nails', '"Quoted" he said', '"never closed', 'ends with "'])
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_stray_quotes_stay_and_swallow_nothing(read, stray, delimiter):
    rows = [["id", "text"], ["1", stray], ["2", "plain"], ["3", 'a "b" c']]
    assert [row["text"] for row in read("\n".join(map(delimiter.join, rows)))] == [stray, "plain", 'a "b" c']


def test_zstd_may_start_with_a_skippable_frame_and_have_several(read):
    frames = [pa.compress(delimited(part).encode(), "zstd", asbytes=True) for part in (ROWS[:2], ROWS[2:])]
    assert read(b"\x50\x2a\x4d\x18\x02\0\0\0hi" + b"".join(frames), "a.csv.zst") == CLEAN


@pytest.mark.parametrize(
    ("text", "encoding", "named"),
    [
        ("Большое спасибо, Ольга", "cp1251", "windows-1251"),
        ("Děkuji, příliš žluťoučký kůň", "cp1250", "windows-1250"),
        ("Grüße aus Köln, it’s £5", "cp1252", "windows-1252"),
        ("おはようございます、①番の方", "cp932", "Shift_JIS"),
        ("도와주셔서 감사합니다", "cp949", "EUC-KR"),
        ("谢谢你的帮助，我的朋友", "gbk", "gb18030"),
        ("ขอบคุณมากสำหรับความช่วยเหลือ", "cp874", "874"),
    ],
)
def test_a_legacy_encoding_is_read_and_named_however_late_it_shows(read, monkeypatch, text, encoding, named):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 4096)
    rows = read(delimited([["id", "text"], *[["1", "plain words"]] * 400, ["2", text]]).encode(encoding))
    assert (rows[-1]["text"], named in read.notes, "--encoding" in read.notes) == (text, True, True)


@pytest.mark.parametrize("name", ["comment", "post", "Text"])
def test_a_row_of_data_is_never_the_header(read, name):
    assert len(read(f"n,kind,said\n1,{name},hello\n2,reply,you fool\n")) == 2
    assert len(read(f"who,kind,said\nann,{name},hello\nbo,reply,you fool\n", columns=(name,))) == 2
    assert len(read(f"said\n{name}\nwell, you fool\n")) == 2
    assert (len(read(f",said\n0,{name}\n1,you fool\n")), read.notes) == (2, "")
    assert len(read(f"n;said\n1;nice, {name}\n2;no, you fool\n")) == 2
    with pytest.raises(comity.DataError, match="line 2: found 3 cells"):
        read(f"who,kind\nann,{name},hello\nbo,reply,you fool\n")
    with pytest.raises(comity.DataError, match="line 2: found 3 cells"):
        read(f"n,said\n1,{name}, you fool\n2,no, thanks\n")


def test_what_is_guessed_or_left_out_is_said(read):
    rows = read('Our export\n\nid,text,note\n1,"Oh, you fool"\n,,\n2,"Fine" he said,b\n3,hello\n')
    assert [row["text"] for row in rows] == ["Oh, you fool", None, '"Fine" he said', "hello"]
    for said in (
        "line 3 as the header",
        "empty: 2, the first at line 4",
        "every cell is empty: 1",
        "text: 1, the first",
    ):
        assert said in read.notes


def test_bad_rows_can_be_skipped_and_are_counted(read):
    for name, content in (("a.csv", "id,text\n1,a\n2,b,c\n3,d,e\n4,f\n"), ("a.jsonl", '{"text":"a"}\n\n{"te\n7\n"f"')):
        assert [row["text"] for row in read(content, name, skip_bad_rows=True)] == ["a", "f"]
        assert "skipped: 2, the first at line 3" in read.notes


def random_rows(seed):
    """Awkward cells, under a header that does not say which column is the text."""
    draw = random.Random(seed)
    pieces = [*",;|\"\n\t '\\#=", "\r\n", '""', "text", "comment", "NA", "007", "1.50", "é", "🙂", "you fool"]
    names = draw.sample(["id", "kind", "said", "who", "at"], draw.randint(1, 5))

    def cell():
        return "".join(draw.choices(pieces, k=draw.choice([0, 0, 1, 2, 8]))) or None

    return names, [[cell() for _ in names] for _ in range(draw.randint(1, 12))]


def by_csv(path, names, rows, **dialect):
    path.write_bytes(delimited([names, *rows], **dialect).encode())


def by_pandas(method, **options):
    return lambda path, names, rows: getattr(pd.DataFrame(rows, columns=names, dtype="str"), method)(path, **options)


def by_polars(method, **options):
    def write(path, names, rows):
        getattr(pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row"), method)(path, **options)

    return write


WRITERS = {
    "csv.csv": lambda *table: by_csv(*table, lineterminator="\r\n"),
    "quoted.csv": lambda *table: by_csv(*table, delimiter=";", quoting=csv.QUOTE_ALL),
    "pandas.csv": by_pandas("to_csv", index=False),
    "pandas.csv.zip": by_pandas("to_csv", index=False, sep=";"),
    "pandas.tsv": by_pandas("to_csv", index=False, sep="\t"),
    "pandas.json": by_pandas("to_json", orient="records"),
    "pandas.jsonl.bz2": by_pandas("to_json", orient="records", lines=True),
    "pandas.parquet": by_pandas("to_parquet"),
    "polars.csv": by_polars("write_csv"),
    "polars.jsonl": by_polars("write_ndjson"),
    "polars.feather": by_polars("write_ipc"),
    "polars.arrow": by_polars("write_ipc_stream"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_cell_and_row_of_a_random_table_comes_back(tmp_path, monkeypatch, name):
    for seed in range(SEEDS):
        monkeypatch.setattr(streams, "BLOCK_BYTES", 64 if seed % 2 else 2**21)
        names, rows = random_rows(seed)
        WRITERS[name](tmp_path / name, names, rows)
        table = read_whole([tmp_path / name], ReadOptions()).table
        assert (table.schema.names, [list(row.values()) for row in table.to_pylist()]) == (names, rows), seed


def test_records_may_straddle_blocks(read, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 200)
    assert read(delimited(ROWS + ROWS[1:] * 50), encoding="utf-8") == CLEAN * 51
    with pytest.raises(comity.DataError, match="line 257: found 4 cells"):
        read(delimited(ROWS + ROWS[1:] * 50) + "5,one, two,1\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("id,text,label\n1,hello\nyou fool,0\n", "a.csv", "a.csv, line 3: found 2 cells.*line break"),
        ('id,text,note\n1,"Oh, you "fool""\n', "a.csv", "line 2: a quote.*--skip-bad-rows"),
        ("id,text\n1,hello\n".encode("utf-16-le"), "a.csv", "--encoding utf-16-le"),
        ("text\ncafé\nnaïve\n".encode() + b"\xff\n", "a.csv", "line 4: this is not utf-8"),
        (pd.DataFrame({"text": ["a"]}).to_json(), "a.json", 'orient="records"'),
        (pd.DataFrame({"text": ["a"]}).to_json(orient="split"), "a.json", 'orient="records"'),
        (zipped(a="text\na", b="text\nb"), "a.zip", "holds 2 files"),
        (lzma.compress(b"text\n" * 9999)[:60], "a.csv.xz", "cut short"),
        (pa.compress(b"text\n" * 9999, "zstd", asbytes=True)[:-3], "a.csv.zst", "cut short"),
        ("", "a.csv", "is empty"),
        ('{"text": "a"}\n{"text": \n', "a.jsonl", "line 2, column"),
        ("[" * 10**5, "a.json", "nested too deeply"),
        (b"PAR1 and no more", "a.parquet", "Cannot read"),
        (b"PK\x03\x04 and no more", "a.xlsx", "Cannot read"),
        (gzip.compress(b"text\n" * 9999)[:40], "a.csv.gz", "Cannot read"),
        ("id,text\n0,café\n".encode() + b"1,plain\n" * 300_000 + b"2,caf\xe9\n", "a.csv", "line 300003.*--encoding"),
        (gzip.compress(b"a" * 2**26), "a.txt.gz", "line over the limit"),
    ],
    ids=range(17),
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
        assert text_column(table, ["data.body"], name).to_pylist() == ["hi ?", "yo"]
        write_table(table, tmp_path / "out.json")
        written = json.loads((tmp_path / "out.json").read_text())
        assert repr([{key: value for key, value in record.items() if value is not None} for record in written]) == repr(
            records
        )


def test_lists_and_several_columns_are_read_as_one_text(read, tmp_path):
    def texts(records, *paths):
        read("\n".join(map(json.dumps, records)), "a.jsonl")
        return text_column(read_whole([tmp_path / "a.jsonl"], ReadOptions()).table, paths, "f").to_pylist()

    chat = [{"role": "user", "content": [{"type": "text", "text": "one"}, {"type": "image"}]}, {"content": "two"}]
    inline = ["a ", {"type": "bold", "text": "b"}, "c"]
    assert texts([{"m": chat}, {"m": inline}, {"m": []}, {"m": "d"}], "m") == ["one\ntwo", "a bc", None, "d"]
    posts = [{"a": "x", "b": "y"}, {"a": "x", "b": ""}, {"b": "y"}, {}]
    assert texts(posts, "a", "b") == ["x\ny", "x", "y", None]
    turns = pa.table({"turns": [[{"who": "a", "said": "one"}, {"who": "b", "said": "two"}]]})
    assert text_column(turns, ["turns.said"], "f").to_pylist() == ["one\ntwo"]
    with pytest.raises(comity.DataError, match="dotted path"):
        text_column(turns, ["turns"], "f")
    assert read('{"text": "mine", "tags": ["a", "b"]}', "a.json")[0]["text"] == "mine"


def test_damaged_arrow_data_never_reaches_a_kernel(read, tmp_path):
    write_table(pa.table({"text": ["a" * 77, "b"]}), tmp_path / "a.feather")
    offsets = b"\0\0\0\0M\0\0\0N\0\0\0"
    with pytest.raises(comity.DataError, match="damaged in column 'text'"):
        read((tmp_path / "a.feather").read_bytes().replace(offsets, b"\0\0\0\0M\0\0\x40N\0\0\0"), "a.feather")
    pq.write_table(pa.table({"text": pa.array([b"\xff"]).view(pa.string())}), tmp_path / "a.parquet")
    with pytest.raises(comity.DataError, match="Invalid UTF8"):
        read_whole([tmp_path / "a.parquet"], ReadOptions())


@pytest.mark.parametrize(
    "name",
    [
        "a.csv",
        "a.tsv.gz",
        "a.jsonl.zst",
        "a.json.xz",
        "a.csv.bz2",
        "a.jsonl.zip",
        "a.parquet",
        "a.parquet.gz",
        "a.feather",
        "a.xlsx",
    ],
)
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


def test_a_workbook_keeps_small_numbers_and_is_ready_to_filter(tmp_path):
    write_table(pa.table({"text": ["a", "b"], "p": [1.23e-10, 0.1234567890123]}), tmp_path / "a.xlsx")
    cells = read_whole([tmp_path / "a.xlsx"], ReadOptions()).table["p"].to_pylist()
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert (list(map(float, cells)), sheet.freeze_panes, sheet.auto_filter.ref) == (
        [1.23e-10, 0.1234567890123],
        "A2",
        "A1:B3",
    )
    with pytest.raises(comity.DataError, match="16,385 columns"):
        write_table(pa.table({str(number): [1] for number in range(16_385)}), tmp_path / "b.xlsx")
    assert not (tmp_path / "b.xlsx").exists()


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
    for name in ("b.csv", "a.csv", "deep/c.jsonl.gz", ".hidden.csv", "_SUCCESS", "notes.md", "dump.zst"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def names(*patterns):
        return [source.name for source in find_files(patterns)[0]]

    assert names(tmp_path) == ["a.csv", "b.csv", "deep/c.jsonl.gz", "dump.zst"]
    assert [note.split(":")[0] for note in find_files([tmp_path])[1]] == [
        f"Left out {tmp_path / name}" for name in ("_SUCCESS", "notes.md")
    ]
    assert names(tmp_path / "*.csv", tmp_path / "deep/../a.csv") == ["a.csv", "b.csv"]
    assert names(tmp_path / "**/*.gz", tmp_path / "*.md") == ["deep/c.jsonl.gz", "notes.md"]
    assert names(tmp_path / "dee*") == ["deep/c.jsonl.gz"]
    with pytest.raises(comity.DataError, match="no file"):
        find_files([tmp_path / "*.parquet"])
