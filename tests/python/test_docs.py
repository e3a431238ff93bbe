"""Every code block of the README and of `docs/`, but for those that `test_tutorials.py` runs.

| Language | What is done with it |
|---|---|
| `python` | Run alone. If its first line is `# NAME.py`, the page's later blocks get that file |
| `sh` | Run by bash; `make` only says what it would do |
| `rust` | Found, indentation aside, in a file that cargo compiles; `// ...` skips lines |
| `toml` | Parsed |
| `text` | Nothing: it is output, or a command that installs something |
"""

import functools
import re
import runpy
import shlex
import subprocess
import sys
import textwrap
import tomllib
from typing import NamedTuple

import pytest
from programs import ROOT, python

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIALS = sorted(ROOT.glob("docs/tutorial-*.md"))
FENCED = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\w+\.py)\n")


class Block(NamedTuple):
    language: str
    code: str
    files: dict[str, str]


def blocks():
    for page in (page for page in PAGES if page not in TUTORIALS):
        text, files = page.read_text(), {}
        for found in FENCED.finditer(text):
            code, line = textwrap.dedent(found[3]), text.count("\n", 0, found.start()) + 1
            if found[2] != "text":
                yield pytest.param(Block(found[2], code, dict(files)), id=f"{page.name}:{line}")
            if name := FILE_NAME.match(code):
                files[name[1]] = code


def run_python(code, folder):
    (folder / "block.py").write_text(code)
    has_tests = re.search(r"^def test_", code, re.MULTILINE)
    python(*(["-m", "pytest", "-q"] if has_tests else []), "block.py", cwd=folder)


def run_shell(code, folder):
    prelude = f"""
        python() {{ {shlex.quote(sys.executable)} "$@"; }}
        treadle() {{ python -m treadle "$@"; }}
        pytest() {{ python -m pytest "$@"; }}
        make() {{ command make --dry-run -C {shlex.quote(str(ROOT))} "$@"; }}
        export TREADLE_CACHE_DIR=$PWD/cache
    """
    command = ["bash", "-e", "-o", "pipefail", "-c", prelude + code]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def unindented(text):
    return "\n".join(line.strip() for line in text.splitlines() if line.strip())


@functools.cache
def rust_sources():
    places = ("[!.]*", "[!.]*/*", "examples/*/*")
    crates = [path.parent for place in places for path in ROOT.glob(f"{place}/Cargo.toml")]
    folders = [crate / name for crate in crates for name in ("src", "examples", "tests", "rust")]
    return [unindented(path.read_text()) for folder in folders for path in folder.rglob("*.rs")]


def find_rust(code, folder):
    excerpt = ".*?".join(re.escape(part.strip()) for part in unindented(code).split("// ..."))
    pattern = re.compile(f"^{excerpt}", re.MULTILINE | re.DOTALL)
    assert any(map(pattern.search, rust_sources())), "no Rust file has these lines"


CHECKS = {
    "python": run_python,
    "sh": run_shell,
    "rust": find_rust,
    "toml": lambda code, folder: tomllib.loads(code),
}


@pytest.mark.parametrize("block", list(blocks()))
def test_block(block, tmp_path):
    assert block.language in CHECKS, f"mark the block as text or as one of {list(CHECKS)}"
    for name, code in block.files.items():
        (tmp_path / name).write_text(code)
    CHECKS[block.language](block.code, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text()))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


REFERENCE = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))


@pytest.mark.parametrize("page", REFERENCE["PAGES"], ids=lambda page: page.name)
def test_the_api_reference_is_current(page):
    text = page.read_text()
    assert text == REFERENCE["regenerated"](text), "run `python scripts/api_reference.py`"
