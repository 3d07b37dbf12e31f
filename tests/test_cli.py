import contextlib
import csv
import json
import os
import subprocess
import sys

import pytest
from conftest import ARMENIAN, COMMAND, EXAMPLES, FLAGS, QUOTING, json_lines, run

import comity


def test_help_imports_nothing_heavy():
    program = "import comity.cli, sys; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "numba", "pyarrow", "fastapi"}.isdisjoint(modules)


@pytest.mark.parametrize(
    "command", ["check", "score", "train", "compare", "evaluate", "words", "tokens", "info", "export", "serve"]
)
def test_help_has_an_example(command):
    assert f"comity {command} " in run(command, "--help").stdout.partition("Example")[2]


def test_check(model):
    plain, blocked = json_lines(run("check", "--json", "--block", "kiwi", "hello", "a kiwi").stdout)
    assert plain == {"text": "hello", **model.check("hello")._asdict(), "language": "en", "spans": []}
    assert (blocked["flagged"], blocked["spans"][0]["start"]) == (True, 2)
    shown = run("check", "-", input="\x1b]0;title\x07 what an idiot\n").stdout
    assert shown.startswith("offensive: �]0;title� what an [idiot]")


def test_check_gives_the_librarys_verdicts(model):
    shown = run("check", "--json", *FLAGS).stdout
    assert "NaN" not in shown
    assert json_lines(shown) == [
        {"text": text, **model.check(text).to_json(), "spans": [span._asdict() for span in model.explain(text).spans]}
        for text in FLAGS
    ]
    assert run("check", ARMENIAN).stdout == f"unknown: {ARMENIAN}\n  not judged: the model cannot read this language\n"


@pytest.mark.parametrize("separator", [", ", "\n"])
def test_word_lists_in_the_environment_hold_phrases(separator):
    lists = {"COMITY_BLOCK": f"buy gold{separator}kiwi{separator}", "COMITY_ALLOW": f"village idiot{separator}moron"}
    flags = {"buy gold": True, "buy bread": False, "a kiwi": True, "you idiot": True, "the village idiot": False}
    results = json_lines(run("check", "--json", *flags, env=os.environ | lists).stdout)
    assert {result["text"]: result["flagged"] for result in results} == flags


def test_every_command_can_ignore_quotes(tmp_path):
    source, saved = tmp_path / "in.csv", tmp_path / "m.comity"
    with source.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("text", "label"), (QUOTING, "ok"), ("You stupid idiot.", "rude"), (ARMENIAN, "ok")]
        )

    def flags(*arguments, **options):
        return [result["flagged"] for result in json_lines(run(*arguments, **options).stdout)]

    assert flags("check", "--json", QUOTING, env=os.environ | {"COMITY_IGNORE_QUOTES": "1"}) == [False]
    assert flags("score", source, "--format", "jsonl", "--ignore-quotes") == [False, True, None]
    evaluated = run("evaluate", source, "--json", "--ignore-quotes")
    assert json.loads(evaluated.stdout)["labels"]["rude"]["precision"]["value"] == 1
    assert "cannot read 1 of the 3" in evaluated.stderr
    run("export", saved, "--ignore-quotes")
    about = json.loads(run("info", "--json", "--model", saved).stdout)
    assert (about["ignore_quotes"], about["reads"], about["languages"][0]) == (True, "by passage", "en")
    assert flags("check", "--json", "--model", saved, QUOTING) == [False]
    assert flags("check", "--json", "--model", saved, "--no-ignore-quotes", QUOTING) == [True]


def test_score_keeps_the_unjudged_rows_with_empty_cells(model):
    content = f"text\nThanks for the fix.\n{ARMENIAN}\n"
    result = run("score", "-", "--input-format", "csv", "--keep", "unjudged", "--passages", input=content)
    (row,) = csv.DictReader(result.stdout.splitlines())
    empty = dict.fromkeys([*model.labels, "flagged", "language", "flagged_share", "worst_passage"], "")
    assert row == {"text": ARMENIAN, "prediction": "unknown", "judged": "false"} | empty


def test_from_a_labelled_file_to_figures(tmp_path):
    path = tmp_path / "forum.comity"
    trained = run(
        "train", EXAMPLES, "--learner", "logistic", "--param", "C=5", "--ngrams", "1-3", "--seed", "0", "-o", path
    )
    assert all(word in trained.stdout for word in ("precision", "recall", "F1", "rude"))
    assert "473 rows" in trained.stderr
    settings = json.loads(run("info", "--model", path, "--json").stdout)["settings"]
    assert (settings["C"], settings["ngrams"]) == (5, [1, 3])

    numbers = json.loads(
        run(
            "evaluate",
            EXAMPLES,
            "-m",
            path,
            "--json",
            "--recall",
            "rude=1",
            "--save-model",
            path,
            "-o",
            tmp_path / "report",
        ).stdout
    )
    assert numbers["labels"]["rude"]["recall"]["value"] == 1
    assert comity.load(path).thresholds == {"rude": numbers["labels"]["rude"]["threshold"]}
    assert "comity evaluate" in (tmp_path / "report" / "report.html").read_text()

    words = run(
        "words",
        "-m",
        path,
        "--top",
        "3",
        "--plot",
        tmp_path / "bars.png",
        "--cloud",
        tmp_path / "cloud.svg",
        "-o",
        tmp_path / "words.csv",
    )
    assert "rude: mostly evidence" in words.stdout
    assert {"bars.png", "cloud.svg", "words.csv"} < {file.name for file in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "hi", "--threshold", "0.5"], "takes NAME=NUMBER"),
        (["check", "hi", "--model", "nothing"], "no model file"),
        (["score", "nothing.csv"], "no file nothing.csv"),
        (["score", EXAMPLES, "--text", "body"], "Its columns are: 'text', 'label'"),
        (["score", EXAMPLES, "-o", "out.doc"], "Cannot tell what format"),
        (["train", EXAMPLES, "-o", EXAMPLES], "named like a data file"),
        (["serve", "--host", "0.0.0.0"], "COMITY_API_KEYS"),
        (["feedback", "list", EXAMPLES], "not a database"),
    ],
)
def test_errors_name_the_cause(arguments, message):
    result = run(*arguments, fails=True)
    assert (message in result.stderr, result.stdout) == (True, "")


def test_a_terminal_gets_a_progress_bar_and_no_control_characters(tmp_path):
    pty = pytest.importorskip("pty")
    (tmp_path / "in.txt").write_text("ring \x07 the bell\n")

    def on_terminal(*arguments):
        (ours, theirs), shown = pty.openpty(), b""
        command, environment = [*COMMAND, *map(str, arguments)], os.environ | {"TERM": "xterm"}
        with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
            os.close(theirs)
            with contextlib.suppress(OSError):  # how Linux ends a terminal's output
                while chunk := os.read(ours, 2**16):
                    shown += chunk
        os.close(ours)
        assert process.returncode == 0
        return shown.decode()

    assert "ring � the bell" in on_terminal("score", tmp_path / "in.txt")
    assert "Scoring" in on_terminal("score", tmp_path / "in.txt", "-o", tmp_path / "out.csv")
