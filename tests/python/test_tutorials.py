"""The tutorials and `treadle new`, followed from an empty folder.

A tutorial's blocks run in order. One whose first line is a comment with a path is written to that
file, `sh` blocks run in one shell, and any other Rust must be found in the package's `src/lib.rs`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from programs import ROOT, treadle
from test_docs import FENCED, TUTORIALS

FILE_NAME = re.compile(r"(?:#|//) ([\w/]+\.\w+)\n")

# Packages go to a folder of their own. With the examples' lock file and target folder, cargo has
# only the new crate to compile.
PRELUDE = f"""
    root={shlex.quote(str(ROOT))} site=$PWD/site
    export PYTHONPATH=$site${{PYTHONPATH:+:$PYTHONPATH}}
    export CARGO_TARGET_DIR=${{CARGO_TARGET_DIR:-$root/target}}
    ln -s "$root" treadle-checkout
    treadle() {{ python -m treadle "$@"; }}
    pytest() {{ python -m pytest "$@"; }}
    pip() {{
        if [ -f Cargo.toml ]; then cp "$root/examples/Cargo.lock" .; fi
        python -m pip "$@" --quiet --no-index --no-deps --no-build-isolation --target "$site"
    }}
"""


def shell(script, folder):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = ["bash", "-e", "-o", "pipefail", "-c", PRELUDE + script]
    variables = {**os.environ, "PATH": path}
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, env=variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not shutil.which("cargo"), reason="there is no Rust toolchain")
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_tutorial(page, tmp_path):
    script, excerpts = [], []
    for _, language, code in FENCED.findall(page.read_text()):
        if name := FILE_NAME.match(code):
            script.append(f"printf %s {shlex.quote(code)} > {name[1]}")
        elif language == "sh":
            script.append(code)
        elif language != "text":
            excerpts.append(code)
    assert " passed" in shell("\n".join(script), tmp_path)
    [source] = tmp_path.glob("*/src/lib.rs")
    assert [code for code in excerpts if code not in source.read_text()] == []


def test_a_new_python_package_passes_its_tests(tmp_path):
    pytest.importorskip("flit_core")
    script = "treadle new error-bar --python; cd error-bar; pip install .; pytest"
    assert "2 passed" in shell(script, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["fine"], 2, "--rust"),
        (["fine", "--rust", "--python"], 2, "cannot be used with"),
        (["2d", "--rust"], 1, "cannot name an extension"),
        (["math", "--python"], 1, "is taken"),
        (["used", "--python"], 1, "exists and is not empty"),
        (["fine", "--rust", "--checkout", "used"], 1, "is not a checkout"),
    ],
)
def test_new_refuses_and_writes_nothing(arguments, status, message, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used/notes").write_text("mine")
    assert message in treadle("new", *arguments, status=status, cwd=tmp_path).stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["notes", "used"]
