import contextlib
import json
import os
import subprocess
import sys

import pytest
from conftest import COMMAND, EXAMPLES, json_lines, run

import comity


def test_help_imports_nothing_heavy():
    program = "import comity.cli, sys; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert {"numpy", "numba", "pyarrow", "fastapi"}.isdisjoint(modules)


@pytest.mark.parametrize(
    "command", ["check", "score", "train", "compare", "evaluate", "words", "info", "export", "serve"]
)
def test_help_has_an_example(command):
    assert f"comity {command} " in run(command, "--help").stdout.partition("Example")[2]


def test_check(model):
    plain, blocked = json_lines(run("check", "--json", "--block", "kiwi", "hello", "a kiwi").stdout)
    assert plain == {"text": "hello", **model.check("hello")._asdict(), "spans": []}
    assert (blocked["flagged"], blocked["spans"][0]["start"]) == (True, 2)
    shown = run("check", "-", input="\x1b]0;title\x07 what an idiot\n").stdout
    assert shown.startswith("offensive: �]0;title� what an [idiot]")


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
