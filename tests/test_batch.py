import csv
import json
import os
import signal
import subprocess
import threading
import time

import distributed
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ARMENIAN, COMMAND, EXAMPLES, FLAGS, LABELS, QUOTING, TEXTS, json_lines, run, trained

import comity
from comity.batch.job import Job
from comity.batch.shards import score_shards
from comity.batch.streaming import score_stream
from comity.cli import app
from comity.files import streams
from comity.files.formats import ReadOptions
from comity.files.reading import read_whole

MIXED = ["thanks a lot", "you idiot", None, "Dat is echt niet zo erg als je denkt"]


def scored(tmp_path, table, model, name="out.parquet", **options):
    pq.write_table(pa.table(table), tmp_path / "in.parquet", row_group_size=20_000)
    score_stream([str(tmp_path / "in.parquet")], str(tmp_path / name), Job(model=model, **options), threads=3)
    return read_whole([tmp_path / name], ReadOptions())[0]


def test_every_row_comes_out_once_and_in_order(tmp_path, model):
    texts = TEXTS * 200
    result = scored(tmp_path, {"id": range(len(texts)), "text": texts}, model)
    assert result.schema.names == ["id", "text", *model.labels, "prediction", "flagged", "judged", "language"]
    assert result["id"].to_pylist() == list(range(len(texts)))
    np.testing.assert_array_equal(np.transpose(result.select(model.labels).columns), model.score(texts))


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.xlsx", "out.feather"])
def test_unreadable_and_missing_are_not_clean(tmp_path, model, name):
    result = scored(tmp_path, {"text": MIXED}, model, name, spans=True, redact=True).to_pydict()
    assert result["prediction"] == ["neither", "offensive", "unknown", "unknown"]
    assert [flag and str(flag).lower() for flag in result["flagged"]][1:] == ["true", None, None]
    assert [result[label][2:] for label in model.labels] == [[None, None]] * 6
    assert float(result["toxicity"][1]) == pytest.approx(model.check(MIXED[1]).scores["toxicity"], abs=1e-6)
    assert result["redacted"][1].endswith("*****")


def test_filters_and_columns(tmp_path, model):
    table = {"id": [1, 2, 3, 4], "text": MIXED}
    assert scored(tmp_path, table, model, keep="clean")["id"].to_pylist() == [1]
    assert scored(tmp_path, table, model, keep="unjudged", redact=True)["redacted"].to_pylist() == MIXED[2:]
    flagged = scored(tmp_path, table, model, keep="flagged", columns=("ID",), spans=True)
    assert (flagged.schema.names[:2], flagged["id"].to_pylist()) == (["id", "toxicity"], [2])
    assert flagged["spans"][0].as_py()[-1]["end"] == 9
    assert scored(tmp_path, table, model, "out.txt", keep="clean")["text"].to_pylist() == ["thanks a lot"]


@pytest.mark.parametrize("learner", ["default", "svm"])
def test_files_hold_the_librarys_verdicts(tmp_path, model, learner):
    model = model if learner == "default" else trained(learner)
    for row in scored(tmp_path, {"text": list(FLAGS)}, model, spans=True, redact=True).to_pylist():
        verdict, spans = model.check(row["text"]).to_json(), model.explain(row["text"]).spans
        assert {label: row[label] for label in model.labels} == verdict["scores"]
        assert all(row[name] == verdict[name] for name in ("prediction", "flagged", "judged"))
        assert [(span["start"], span["end"]) for span in row["spans"]] == [span[:2] for span in spans]
        assert row["redacted"] == model.redact(row["text"])


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.jsonl"])
def test_the_flagged_share_and_the_worst_passage(tmp_path, model, name):
    rude, kind = "You are a stupid idiot.", "Thanks for the café tip."
    texts = [f"{kind} {rude} {kind} {kind}", rude, kind, ARMENIAN, None, "you stupid idiot " * 40]
    result = scored(tmp_path, {"text": texts}, model, name, passages=True).to_pydict()
    assert [share and float(share) for share in result["flagged_share"]] == [0.25, 1, 0, None, None, 1]
    assert result["worst_passage"][:5] == [rude, rude, kind, None, None]
    assert len(result["worst_passage"][5].split()) <= 24


def test_passages_need_a_harmless_class_and_unjudged_rows_do_not(tmp_path):
    model = comity.TextClassifier("bayes").fit(TEXTS, [label[::-1] for label in LABELS]).model_
    with pytest.raises(comity.SettingsError, match="--harmless"):
        Job(model=model, passages=True)
    assert scored(tmp_path, {"text": ["thanks", ARMENIAN]}, model, keep="unjudged")["text"].to_pylist() == [ARMENIAN]


def test_ignored_quotations_stay_in_the_output(tmp_path, model):
    ruled = model.with_rules(ignore_quotes=True)
    (row,) = scored(tmp_path, {"text": [QUOTING]}, ruled, redact=True, passages=True).to_pylist()
    assert (row["text"], row["redacted"], row["flagged"]) == (QUOTING, QUOTING, False)
    assert row["worst_passage"] == QUOTING.splitlines()[-1]


def test_an_input_column_is_never_overwritten(tmp_path, model):
    result = scored(tmp_path, {"text": ["hello"], "toxicity": ["mine"], "Flagged": [7]}, model).to_pylist()[0]
    assert (result["toxicity"], result["Flagged"], result["comity_flagged"]) == ("mine", 7, False)


def test_trained_models_and_empty_files(tmp_path):
    assert scored(tmp_path, {"text": ["you stupid idiot", None]}, trained("svm", "labels"))[
        "prediction"
    ].to_pylist() == [["rude", "personal"], None]
    assert scored(tmp_path, {"text": pa.array([], pa.string())}, trained("svm"), "out.csv").schema.names[1:3] == [
        "ok",
        "rude",
    ]


def test_a_bad_row_leaves_no_output_and_the_input_is_safe(tmp_path, model):
    source = tmp_path / "in.csv"
    source.write_text("id,text\n" + "1,fine\n" * 500_000 + "2,one,two\n")
    with pytest.raises(comity.DataError, match="line 500002"):
        score_stream([str(source)], str(tmp_path / "out.parquet"), Job(model=model))
    with pytest.raises(comity.SettingsError, match="one of the inputs"):
        score_stream([str(source)], str(source), Job(model=model))
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.xlsx", "out.parquet", "out.feather"])
def test_polars_layouts_categories_and_bytes(tmp_path, model, name):
    columns = {"text": ["you stupid idiot", "thanks"], "kind": ["a", "b"], "raw": [b"\xff", b""], "tags": [["x"], []]}
    pl.DataFrame(columns, schema_overrides={"kind": pl.Categorical}).write_ipc(tmp_path / "in.feather")
    score_stream([tmp_path / "in.feather"], str(tmp_path / name), Job(model=model, keep="flagged"))
    (row,) = read_whole([tmp_path / name], ReadOptions()).table.to_pylist()
    raw = {"out.csv": "\\xff", "out.xlsx": "\\xff", "out.jsonl": "/w=="}.get(name, b"\xff")
    assert (row["text"], row["kind"], row["raw"]) == ("you stupid idiot", "a", raw)
    with pytest.raises(comity.DataError, match="not text"):
        score_stream([tmp_path / "in.feather"], "-", Job(model=model, text=("raw",)))


@pytest.mark.parametrize(("name", "read"), [("out.parquet", pl.read_parquet), ("out.feather", pl.read_ipc)])
def test_files_with_different_categories(tmp_path, model, name, read):
    kinds = [["a"], list(map(str, range(300)))]
    for number, own in enumerate(kinds):
        pd.DataFrame({"text": "hello", "kind": pd.Categorical(own)}).to_parquet(tmp_path / f"in{number}.parquet")
    score_stream([tmp_path / "in*"], str(tmp_path / name), Job(model=model))
    assert read(tmp_path / name)["kind"].to_list() == kinds[0] + kinds[1]


def test_partitions_and_metadata_are_kept(tmp_path, model):
    table = pa.table({"text": ["one", "two", "three"], "site": ["a/b", "c", None]}, metadata={"origin": "ours"})
    pq.write_to_dataset(table, tmp_path / "in", ["site"])
    score_stream([tmp_path / "in"], str(tmp_path / "out.parquet"), Job(model=model))
    score_shards([tmp_path / "in"], tmp_path / "out", Job(model=model))
    for name in ("out.parquet", "out"):
        result = pq.read_table(tmp_path / name)
        assert {row["text"]: row["site"] for row in result.to_pylist()} == {"one": "a/b", "two": "c", "three": None}
        assert result.schema.metadata[b"origin"] == b"ours"
    pd.DataFrame({"text": ["a", "b"]}, pd.Index([5, 9], name="id")).to_parquet(tmp_path / "indexed.parquet")
    score_stream([tmp_path / "indexed.parquet"], str(tmp_path / "out.parquet"), Job(model=model))
    assert pd.read_parquet(tmp_path / "out.parquet").index.tolist() == [5, 9]


def test_verdicts_convert_to_flat_tables(tmp_path, model):
    verdicts = model.check_many(MIXED[:3], spans=True, passages=True)
    written = scored(tmp_path, {"text": MIXED[:3]}, model, spans=True, passages=True).drop_columns("text")
    assert verdicts.to_arrow().to_pylist() == written.to_pylist()
    assert verdicts.to_polars().to_dicts() == verdicts.to_arrow().to_pylist()
    frame = verdicts.to_pandas(index=[7, 8, 9])
    assert (frame[frame.flagged].index.tolist(), frame.language[7]) == ([8], "en")
    np.testing.assert_array_equal(frame[model.labels], verdicts.scores)
    assert model.check_many([]).to_arrow().schema == model.check_many(["hello"]).to_arrow().schema


@pytest.mark.parametrize(
    "command",
    [
        "train labels.dat --text text -o labels.dat",
        "train labels.dat --text text -o link",
        "evaluate labels.dat --text text --save-model labels.dat",
        "score - --block-file labels.dat --format csv -o labels.dat",
        "export labels.dat --allow-file labels.dat",
        "words --model labels.dat --plot labels.dat",
    ],
)
def test_no_command_overwrites_an_input(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.dat").write_bytes(EXAMPLES.read_bytes())
    (tmp_path / "link").symlink_to("labels.dat")
    with pytest.raises(comity.SettingsError, match="one of the inputs"):
        app(command.split())
    assert (tmp_path / "labels.dat").read_bytes() == EXAMPLES.read_bytes()


def test_a_redirected_input_is_safe_too(tmp_path):
    (tmp_path / "a.csv").write_text("text\nhello\n")
    with (tmp_path / "a.csv").open() as file:
        assert "one of the inputs" in run("score", "-", "-o", tmp_path / "a.csv", stdin=file, fails=True).stderr


def test_a_report_does_not_overwrite_its_data(tmp_path):
    (tmp_path / "leaderboard.csv").write_bytes(EXAMPLES.read_bytes())
    with pytest.raises(comity.SettingsError, match="one of the inputs"):
        comity.compare(tmp_path, output=tmp_path)


def test_check_reads_a_pipe_as_utf8_in_any_locale():
    result = run("check", "--json", "-", input="café\n", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert json.loads(result.stdout)["text"] == "café"


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_full_disk_leaves_no_output(tmp_path, model, name):
    resource = pytest.importorskip("resource")
    (tmp_path / "in.txt").write_text("a comment\n" * 2000)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    score_stream([tmp_path / "in.txt"], "-", Job(model=model))  # compiled code must be cached before the limit holds
    assert (
        "File too large"
        in run("score", tmp_path / "in.txt", "-o", tmp_path / name, fails=True, preexec_fn=limit).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["in.txt"]


def piped(*arguments):
    return subprocess.Popen(
        [*COMMAND, "score", "-", *map(str, arguments)], stdin=-1, stdout=-1, stderr=-1, text=True, bufsize=1
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_output(tmp_path, number):
    with piped("-o", tmp_path / "out.csv") as process:
        process.stdin.write("a comment\n")
        while not list(tmp_path.iterdir()) and process.poll() is None:
            time.sleep(0.05)
        time.sleep(0.1)
        process.send_signal(number)
        assert process.wait(30) != 0
        assert "Traceback" not in process.stderr.read()
    assert list(tmp_path.iterdir()) == []


def test_signals_reach_python_while_csv_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2**13)
    (tmp_path / "in.csv").write_text("id,text\n" + "1,a\n" * 100_000)
    received = []
    before = signal.signal(signal.SIGTERM, lambda *_: received.append(True))
    try:
        for _ in range(14):
            with subprocess.Popen(["sh", "-c", f"sleep 0.01; kill {os.getpid()}"]) as sender:
                while sender.poll() is None:  # a handler of Arrow's would cancel the read, or lose the signal
                    read_whole([tmp_path / "in.csv"], ReadOptions())
    finally:
        signal.signal(signal.SIGTERM, before)
    assert len(received) == 14


def test_a_pipe_is_answered_line_by_line_and_may_close():
    with piped("--format", "jsonl") as process:
        for text, flagged in (("hello there", False), ("you idiot", True)):
            process.stdin.write(f"{text}\n")
            assert json.loads(process.stdout.readline())["flagged"] is flagged
        process.stdout.close()
        process.stdin.write("one more\n")
        process.stdin.close()
        assert (
            process.stderr.read().replace(
                "Compiling for this machine. This happens once, and takes ten seconds or so.\n", ""
            )
            == ""
        )


def test_standard_input_and_formula_escaping():
    content = "id,text\n-7,=1+1\n"
    escaped, raw = run("score", "-", input=content), run("score", "-", "--raw", input=content)
    assert [next(csv.DictReader(result.stdout.splitlines()))["text"] for result in (escaped, raw)] == ["'=1+1", "=1+1"]
    assert escaped.stdout.splitlines()[1].startswith("-7,")
    assert "before 1 cells" in escaped.stderr
    nested = run("score", "-", "--text", "data.body", input='{"data": {"body": "you idiot"}}\n')
    assert json_lines(nested.stdout)[0]["data"] == {"body": "you idiot"}


def shards(folder, count, repeats=1):
    folder.mkdir()
    header, body = EXAMPLES.read_text().split("\n", 1)
    for number in range(count):
        (folder / f"{number}.csv").write_text(f"{header}\nshard {number},ok\n" + body * repeats)
    return sorted(map(str, folder.iterdir()))


def local_cluster(**options):
    return distributed.LocalCluster(
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    )


def test_a_rerun_redoes_only_what_changed(tmp_path, model):
    files, out = shards(tmp_path / "in", 3), tmp_path / "in" / "out"

    def redone(model):
        return score_shards([tmp_path / "in"], out, Job(model=model)).counts["scored"]

    assert [redone(model), redone(model)] == [3, 0]
    with open(files[0], "a") as file:  # noqa: PTH123
        file.write("one more,ok\n")
    (out / "1.csv").write_text("cut short")
    assert redone(model) == 2
    assert redone(model.with_rules(block=["shard"])) == 3
    with pytest.raises(comity.SettingsError, match="holds input files"):
        score_shards(files, tmp_path / "in", Job(model=model))


def test_names_do_not_depend_on_other_inputs(tmp_path, model):
    def outputs(pattern):
        totals = score_shards([tmp_path / pattern], tmp_path / "out", Job(model=model))
        return sorted(str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*.csv")), totals

    (tmp_path / "in").mkdir()
    shards(tmp_path / "in" / "march", 1)
    assert outputs("in")[0] == outputs("in/*/*.csv")[0] == ["march/0.csv"]
    shards(tmp_path / "in" / "april", 1)
    names, totals = outputs("in")
    assert (names, totals.counts["reused"]) == (["april/0.csv", "march/0.csv"], 1)
    assert "not from these inputs: 2" in outputs("in/march")[1].notes[-1]


def test_a_bad_file_does_not_stop_the_others_and_leftovers_go(tmp_path):
    shards(tmp_path / "in", 2)
    (tmp_path / "in" / "00.jsonl").write_text('{"text": "a"}\n{"text": "cut\n')
    arguments = "score", tmp_path / "in", "-o", f"{tmp_path}/out/"
    said = run(*arguments, fails=True).stderr
    assert ("00.jsonl, line 2" in said, "1 of 3 files were not scored" in said) == (True, True)
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["0.csv", "1.csv"]
    (tmp_path / "out" / ".0.csv.0123abcd.partial").touch()
    said = run(*arguments, "--skip-bad-rows").stderr
    assert ("bad rows skipped: 1" in said, list(tmp_path.rglob("*.partial"))) == (True, [])


def test_a_rerun_removes_only_its_own_leftover(tmp_path, model):
    for name in (".out.parquet.0123abcd.partial", ".other.csv.0123abcd.partial"):
        (tmp_path / name).touch()
    scored(tmp_path, {"text": ["hello"]}, model)
    assert [path.name for path in tmp_path.glob("*.partial")] == [".other.csv.0123abcd.partial"]


def test_a_cluster_without_workers_says_so_and_waits(tmp_path, model):
    said = []
    with local_cluster(n_workers=0, processes=False, protocol="tcp://") as cluster:

        def warn(message):
            said.append(message)
            cluster.scale(1)

        files, address = shards(tmp_path / "in", 1), cluster.scheduler_address
        totals = score_shards(files, tmp_path / "out", Job(model=model), cluster=address, warn=warn)
    assert (totals.counts["scored"], len(said), "no workers" in said[0]) == (1, 1, True)


def test_a_cluster_equals_local_scoring_though_a_worker_dies(tmp_path, model):
    files, out = shards(tmp_path / "in", 16, repeats=150), tmp_path / "cluster"
    score_shards(files, tmp_path / "local", Job(model=model))
    with local_cluster(n_workers=2) as cluster:
        finished_at_kill = []

        def kill_a_worker():
            deadline = time.monotonic() + 120
            while len(list(out.glob("*.csv"))) < 4 and time.monotonic() < deadline:
                time.sleep(0.005)
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            finished_at_kill.append(len(list(out.glob("*.csv"))))

        killer = threading.Thread(target=kill_a_worker)
        killer.start()
        run("score", tmp_path / "in", "--cluster", cluster.scheduler_address, "--output", out)
        killer.join()
    assert finished_at_kill[0] < len(files)
    assert {path.name: path.read_bytes() for path in out.glob("*.csv")} == {
        path.name: path.read_bytes() for path in (tmp_path / "local").glob("*.csv")
    }
    assert not list(out.glob("*.partial"))
