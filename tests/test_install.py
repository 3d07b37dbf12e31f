"""A wheel holds all that comity needs, wherever it is put."""

import os
import subprocess
import sys

from conftest import EXAMPLES, ROOT


def test_an_installed_wheel_checks_and_trains(tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )

    python("-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation", "--target", "site", ROOT)
    assert python("-c", "import comity; print(comity.__file__)").stdout.startswith(str(tmp_path))
    first, second = (python("-m", "comity", "check", "you are an idiot") for _ in range(2))
    assert first.stdout.startswith("offensive")
    assert ("Compiling" in first.stderr, second.stderr) == (True, "")
    python("-m", "comity", "train", EXAMPLES, "--output", "m.comity")
    source = ROOT / "src"
    files = [path.relative_to(source) for path in source.glob("comity/**/*.*") if "__pycache__" not in path.parts]
    assert [path for path in files if not (tmp_path / "site" / path).exists()] == []
