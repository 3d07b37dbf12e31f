"""The examples in the manual and in docstrings run as written."""

import contextlib
import doctest
import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from serving import server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "*")
    return tmp_path


@pytest.mark.parametrize("path", [path for path in PAGES if BLOCK.search(path.read_text())], ids=lambda path: path.name)
def test_the_examples_of_a_page(path, folder):
    content, names = path.read_text(), {}
    with contextlib.ExitStack() as stack:
        if "localhost:8000" in content:
            client = stack.enter_context(server("--feedback", folder / "feedback.db"))
            content = content.replace("localhost:8000", f"127.0.0.1:{client.base_url.port}")
        for kind, block in BLOCK.findall(content):
            if kind == "pycon":
                test = doctest.DocTestParser().get_doctest(block, names, path.name, None, 0)
                assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
                names = test.globs
                continue
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
                result = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=240)
                assert result.returncode == 0, f"{command}\n{result.stderr}"
                assert shown in ("", result.stdout)


@pytest.mark.parametrize(
    "module", ["", ".model.model", ".estimator", ".api", ".text.tokens", ".report.censor", ".report.words"]
)
def test_the_examples_in_docstrings(module, folder):
    results = doctest.testmod(importlib.import_module(f"comity{module}"))
    assert (results.failed, results.attempted > 0) == (0, True)


@pytest.mark.parametrize("path", [*PAGES, ROOT / "recipes" / "README.md"], ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        assert (path.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (path.parent / target if target else path).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
