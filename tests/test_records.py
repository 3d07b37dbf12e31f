"""JSON Lines to JSON: results are appended to each record's own bytes."""

import datetime
import decimal
import gzip
import json
import random
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ARMENIAN, COMMAND

import comity
from comity.batch.job import Job
from comity.batch.shards import score_shards
from comity.batch.streaming import score_stream
from comity.files import streams
from comity.files.formats import ReadOptions
from comity.files.reading import read_whole
from comity.files.rendering import as_decimals, json_lines

RUDE, KIND = "You are a stupid idiot.", "Thanks for the help."


def strictly(line):
    def once(pairs):
        assert len(dict(pairs)) == len(pairs), "a name stands twice"
        return dict(pairs)

    return json.loads(line, object_pairs_hook=once)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(params=[64, 2**21], ids=["small blocks", "one block"])
def score(request, tmp_path, monkeypatch, model):
    monkeypatch.setattr(streams, "BLOCK_BYTES", request.param)

    def score(content, **options):
        (tmp_path / "in.jsonl").write_bytes(content.encode())
        totals = score_stream([tmp_path / "in.jsonl"], str(tmp_path / "out.jsonl"), Job(model=model, **options))
        score.notes, score.lines = "\n".join(totals.notes), (tmp_path / "out.jsonl").read_bytes().splitlines()
        return list(map(strictly, score.lines))

    return score


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \t\n\n  "])
def test_a_record_keeps_its_own_bytes(score, ending):
    own = [
        f'{{"text": "{RUDE}", "price":1.10, "id":123456789012345678901234567890, "e":1E5, "s":"\\u00e9\\/é}}"',
        "{",
        '{"text":null,"data":{}',
        f'{{"n":NaN, "text":"{RUDE} \\ud83d"',
        f'{{"quo\\"te":[], "te\\u0078t":"{KIND}"',
    ]
    rows = score("\ufeff" + ending.join(f"{start} }}" for start in own))
    assert [line.decode().partition('"toxicity"')[0].rstrip(",") for line in score.lines] == own
    assert [row["flagged"] for row in rows] == [True, None, None, True, False]


def test_records_that_do_not_fill_a_line_each(tmp_path, model):
    (tmp_path / "in.jsonl").write_text(f'{{"text":"{KIND}"}}{{"text":"{RUDE}","a":{{}}\r\n}}\n')
    score_stream([tmp_path / "in.jsonl"], str(tmp_path / "out.json"), Job(model=model))
    assert [(row["flagged"], row.get("a")) for row in strictly((tmp_path / "out.json").read_text())] == [
        (False, None),
        (True, {}),
    ]


def test_bad_rows_and_bare_strings(score):
    content = lines(*[{"text": KIND}] * 5) + f'{{"text":"a","x":tru}}\n[1]\n"{RUDE}"\nnull\n{{"text":"cut'
    with pytest.raises(comity.DataError, match="line 6, column"):
        score(content)
    rows = score(content, reading=ReadOptions(skip_bad_rows=True))
    assert [(row["text"], row["flagged"]) for row in rows[4:]] == [(KIND, False), (RUDE, True), (None, None)]
    assert "skipped: 3, the first at line 6" in score.notes
    assert score("") == score("\n \n") == []


@pytest.mark.parametrize("place", [0, 30])
def test_a_field_named_like_a_result_renames_it_in_every_row(score, place):
    records = [{"text": RUDE}] * 31
    records[place] = {"text": RUDE, "flagged": "mine", "comity_flagged": None, "Language": "xx"}
    rows = score(lines(*records))
    assert [(row["comity_flagged_2"], row["comity_language"]) for row in rows] == [(True, "en")] * 31
    assert [row.get("flagged") for row in rows] == [record.get("flagged") for record in records]
    assert "results are in: comity_flagged_2, comity_language" in score.notes


def test_the_text_may_first_appear_late_and_be_missing_again(score):
    content = lines(*[{"event": "joined"}] * 20, {"body": RUDE, "title": KIND}, *[{"title": KIND}] * 9)
    assert [row["flagged"] for row in score(content)][19:22] == [None, True, None]
    assert [row["flagged"] for row in score(content, text=("title", "Body"))][19:22] == [None, True, False]
    nested = lines({"data": {"body": RUDE}}, *[{"data": {"other": KIND}}] * 9)
    assert [row["flagged"] for row in score(nested, text=("data.body",))] == [True] + [None] * 9
    with pytest.raises(comity.DataError, match="no record has text in"):
        score(nested, text=("data.bdoy",))
    with pytest.raises(comity.DataError, match=r"columns are: 'data'\.$"):
        score(nested, text=("body",))


@pytest.mark.parametrize(
    "options",
    [
        {"text": ("text",), "spans": True, "redact": True, "passages": True},
        {"text": ("data.body", "parts"), "keep": "flagged", "redact": True},
        {"text": ("text",), "keep": "unjudged", "columns": ("id", "data.body")},
    ],
    ids=range(3),
)
def test_appending_equals_reading_the_same_records_as_an_array(score, tmp_path, model, options):
    draw = random.Random(0)
    texts = [RUDE, KIND, ARMENIAN, f'"{RUDE}"\n\\ 🙂', "", None]

    def record(number):
        text = draw.choice(texts) if number else RUDE
        fields = {"id": draw.choice([number, 2**70, "x"]), "text": text, "data": {"body": text}, f"f{number // 9}": 0.5}
        fields["parts"] = [{"type": "text", "text": draw.choice(texts[:2])}]
        return {name: value for name, value in fields.items() if not number or draw.random() < 0.8}

    records = list(map(record, range(60)))
    (tmp_path / "in.json").write_text(json.dumps(records))
    score_stream([tmp_path / "in.json"], str(tmp_path / "whole.jsonl"), Job(model=model, **options))
    expected = list(map(strictly, (tmp_path / "whole.jsonl").read_bytes().splitlines()))
    rows = score(lines(*records), **options)
    assert len(expected) > 5
    assert [dict.fromkeys(whole) | row for row, whole in zip(rows, expected, strict=True)] == expected


def test_a_type_that_changes_late_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)
    first = {"a": 1, "b": 0.5, "c": None, "d": True, "e": "x", "f": 1}
    last = {"a": 2**63, "b": 2**53 + 1, "c": 7, "d": 1, "e": [], "f": 0.5}
    for name in first:
        (tmp_path / "a.jsonl").write_text(lines(*[first] * 9, first | {name: last[name]}))
        written = bytes(json_lines(read_whole([tmp_path / "a.jsonl"], ReadOptions()).table)).splitlines()
        assert repr([json.loads(line)[name] for line in written[8:]]) == repr([first[name], last[name]])


def test_folders_partitions_and_mixed_formats(tmp_path, model, capfd):
    (folder := tmp_path / "in" / "site=a").mkdir(parents=True)
    (folder / "a.csv").write_text(f"text\n{KIND}\n")
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(lines({"text": RUDE}).encode()))
    score_stream([tmp_path / "in"], str(tmp_path / "out.jsonl"), Job(model=model))
    rows = map(strictly, (tmp_path / "out.jsonl").read_bytes().splitlines())
    assert [(row["site"], row["flagged"]) for row in rows] == [("a", False), ("a", True)]
    score_stream([tmp_path / "in"], "-", Job(model=model))
    assert capfd.readouterr().out.splitlines()[2].startswith(f"{RUDE},a,0.")
    score_shards([tmp_path / "in"], tmp_path / "out", Job(model=model))
    assert gzip.decompress((tmp_path / "out/site=a/b.jsonl.gz").read_bytes()).startswith(b'{"text": "You are')


def test_a_pipe_answers_each_record_and_says_when_results_move():
    command = [*COMMAND, "score", "-", "--text", "data.body"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True, bufsize=1) as process:

        def answer(record):
            process.stdin.write(lines(record))
            return strictly(process.stdout.readline())

        assert answer({"data": {"body": RUDE}})["flagged"] is True
        assert answer({"data": {"joined": 1}})["judged"] is False
        last = answer({"data": {"body": RUDE}, "flagged": False})
        assert (last["flagged"], last["comity_flagged"]) == (False, True)
        assert "From row 3" in process.communicate()[1]


def test_scores_are_written_with_every_digit_that_counts():
    bits = np.random.default_rng(0).integers(0, np.float32(1).view(np.int32), 50_000, np.int32)
    scores = np.append(bits.view(np.float32), np.float32([1e-45, 0.99999994, 0.01, 0, 0.25, 1, np.nan]))
    texts = as_decimals(pa.array(scores, mask=np.isnan(scores))).to_pylist()
    assert texts[-4:] == ["0.0", "0.25", "1.0", None]
    np.testing.assert_array_equal(np.float32(list(map(json.loads, texts[:-1]))), scores[:-1])


def test_nested_values_become_the_json_that_python_writes():
    items = [{"a": [1, None], 'b"': {"c": "x\n", "d": [[0.5], None, []]}}, None, {"a": None, 'b"': None}] * 2
    table = pa.table({"item": items, "items": [[item, item] for item in items], "on": [True, None, False] * 2})
    for part in (table, table.slice(1, 4), pa.concat_tables([table, table]), table.slice(0, 0)):
        assert list(map(json.loads, bytes(json_lines(part)).splitlines())) == part.to_pylist()


def test_the_command_leaves_pandas_unloaded_and_keeps_nanoseconds(tmp_path):
    columns = {
        "text": [KIND],
        "at": pa.array([[1]], pa.list_(pa.timestamp("ns"))),
        "day": [datetime.date(2020, 1, 2)],
        "price": [decimal.Decimal("1.10")],
        "more": pa.array(['{\n"a": 1\n}'], pa.json_()),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    code = (
        "import sys, comity.cli as c; c.app(standalone_mode=False); assert 'pandas' not in sys.modules; import pandas"
    )
    arguments = "score", tmp_path / "a.parquet", "--format", "jsonl"
    row = strictly(subprocess.run([sys.executable, "-c", code, *arguments], stdout=-1, check=True).stdout)
    assert [row[name] for name in columns][1:] == [["1970-01-01 00:00:00.000000001"], "2020-01-02", "1.10", {"a": 1}]
