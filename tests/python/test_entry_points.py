"""Installed extensions are found with no opt-in. The examples' own tests run that way."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
GROUP = "treadle.extensions"


def run_with_entry_points(folder, entry_points, *arguments):
    """Run Python as if a package that declares these entry points were installed."""
    metadata = folder / "example-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: example\nVersion: 1.0\n")
    lines = [f"[{GROUP}]", *(f"{name} = {value}" for name, value in entry_points.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    path = os.pathsep.join(map(str, [folder, *EXAMPLES.glob("*/src"), *sys.path]))
    environment = {**os.environ, "PYTHONPATH": path}
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.mark.parametrize(("name", "library"), [("masked", "numpy"), ("vectors", "vector")])
def test_example(name, library, tmp_path):
    pytest.importorskip(library)
    package = EXAMPLES / name
    declared = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"]
    tests = ["-m", "pytest", "-q", "-p", "no:cacheprovider", str(package / "tests")]
    assert " passed" in run_with_entry_points(tmp_path, declared[GROUP], *tests).stdout


def test_extension_that_fails_to_load_is_named_and_the_rest_goes_on(tmp_path):
    (tmp_path / "broken.py").write_text("raise OSError('no such device')")
    script = "from treadle import cuda; print(cuda.compile_ptx(lambda: None, ())[1])"
    result = run_with_entry_points(tmp_path, {"unlucky": "broken"}, "-c", script)
    assert result.stdout == "none\n"
    assert "the extension 'unlucky' (broken) failed to load" in result.stderr
