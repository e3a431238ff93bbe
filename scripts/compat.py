#!/usr/bin/env python3
"""Check that what was written against the last release still works. `make compat` runs this.

Name some of the steps to run only those:

- api: cargo-semver-checks compares each library crate with the release's.
- python: the release's Python tests run against the installed package.
- examples: the release's Rust examples are built against these crates, and tested.
- plugins: plugins built at the first version of the boundary are loaded, and tested.

compat.toml names the release, and lists each expected difference with its reason.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = tomllib.loads((ROOT / "scripts/compat.toml").read_text())
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
WORK = TARGET / "compat"


def run(*command: str | Path, cwd: Path = ROOT, **variables: str | Path) -> None:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    subprocess.run(command, cwd=cwd, env=environment, check=True)


def output(*command: str, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def extract_release(name: str, *paths: str, commit: str = SETTINGS["release"]) -> Path:
    """A fresh copy of the release, or of some of its paths, with the listed snapshots updated."""
    folder, archive = WORK / name, WORK / f"{name}.tar"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    run("git", "archive", "--output", archive, commit, *paths)
    with tarfile.open(archive) as files:
        files.extractall(folder)
    archive.unlink()
    for snapshot in SETTINGS["snapshots"]:
        shutil.copy(ROOT / snapshot, folder / snapshot)
    return folder


def rewrite(path: Path, pattern: str, replacement: str) -> None:
    path.write_text(re.sub(pattern, replacement, path.read_text(), flags=re.MULTILINE))


def document(workspace: Path, name: str) -> Path:
    """A folder with the rustdoc JSON of each library in a workspace."""
    # RUSTC_BOOTSTRAP rebuilds some dependencies, so these builds have their own target folder.
    target, folder = WORK / "rustdoc", WORK / name
    flags = "-Z unstable-options --output-format=json --cap-lints=allow"
    flags += " --document-private-items --document-hidden-items"
    command = ["cargo", "doc", "--workspace", "--lib", "--no-deps", "--target-dir", str(target)]
    run(*command, cwd=workspace, RUSTC_BOOTSTRAP="1", RUSTDOCFLAGS=flags)
    shutil.rmtree(folder, ignore_errors=True)
    return (target / "doc").rename(folder)


def libraries(workspace: Path) -> list[str]:
    """The crates of a workspace that have an API. A procedural macro has none to compare."""
    metadata = output("cargo", "metadata", "--no-deps", "--format-version=1", cwd=workspace)
    targets = [each for package in json.loads(metadata)["packages"] for each in package["targets"]]
    return [target["name"] for target in targets if {"lib", "rlib"} & set(target["kind"])]


def api() -> None:
    release = extract_release("api")
    # With the same version, cargo would mistake one workspace's builds for the other's.
    rewrite(release / "Cargo.toml", r'^(version = "[^"]*)"', r'\1+released"')
    old, new = document(release, "released-api"), document(ROOT, "current-api")
    broken = [name for name in libraries(release) if not keeps_api(name, old, new)]
    if broken:
        sys.exit(f"The API of these crates is broken: {', '.join(broken)}")


def keeps_api(crate: str, old: Path, new: Path) -> bool:
    command = ["cargo-semver-checks", "semver-checks", "--release-type=minor", "--color=never"]
    command += [f"--baseline-rustdoc={old / crate}.json", f"--current-rustdoc={new / crate}.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    findings = []
    for section in done.stdout.split("--- failure ")[1:]:
        lines = section.split("Failed in:\n")[1].split("\n\n")[0].splitlines()
        findings += [line.strip().split(", previously in ")[0] for line in lines]
    holds = done.returncode == 0 or (findings != [] and set(findings) <= set(SETTINGS["moved"]))
    print(f"{crate}: compatible" if holds else done.stdout + done.stderr, flush=True)
    return holds


def python() -> None:
    release = extract_release("python")
    deselected = [f"--deselect={test}" for test in SETTINGS["corrected"]]
    run(sys.executable, "-m", "pytest", "-q", *deselected, cwd=release)


def examples() -> None:
    release = released_examples()
    run("cargo", "test", "--release", "--workspace", cwd=release)
    run("cargo", "run", "--release", "--package=launch", cwd=release)
    wheels, site, dual = release / "wheels", release / "site", "examples/dual/python"
    run("maturin", "build", "--release", "-m", f"{dual}/Cargo.toml", "--out", wheels, cwd=release)
    pip, pytest = ([sys.executable, "-m", module] for module in ("pip", "pytest"))
    run(*pip, "install", "--quiet", "--no-deps", "--target", site, *wheels.glob("*.whl"))
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    run(*pytest, "-q", "-p", "no:treadle", f"{dual}/tests", cwd=release, PYTHONPATH=path)


def released_examples() -> Path:
    """A workspace of the release's examples, whose dependencies are the crates of this checkout.

    It shares a target folder with today's examples. Its root is one level higher than theirs and
    its native module has another name, so that cargo keeps the builds apart.
    """
    release = extract_release("examples", "examples", "artifact/examples", "tests/fixtures")
    workspace = tomllib.loads((release / "examples/Cargo.toml").read_text())["workspace"]
    (release / "examples/Cargo.toml").unlink()
    members = [f"examples/{member}" for member in workspace["members"]]
    for member in members:
        rewrite(release / member / "Cargo.toml", r'^(treadle.* path = ")(\.\./)+', rf"\1{ROOT}/")
    rewrite(release / "examples/dual/python/Cargo.toml", '"dual_python"', '"released_dual"')
    (release / "artifact/Cargo.toml").write_text(
        'package = { name = "launch", edition = "2024", autoexamples = false }\n'
        'bin = [{ name = "launch", path = "examples/launch.rs" }]\n'
        f'dependencies.treadle-artifact.path = "{ROOT}/artifact"\n'
    )
    (release / "Cargo.toml").write_text(
        f'workspace = {{ resolver = "3", members = {json.dumps([*members, "artifact"])} }}\n'
        "profile.release.strip = true\n"
    )
    shutil.copy(ROOT / "examples/Cargo.lock", release)
    shutil.copytree(ROOT / ".cargo", release / ".cargo")
    return release


def plugins() -> None:
    old = extract_release("plugins", commit=SETTINGS["plugins"])
    # Its crates have today's names and paths, so they need a target folder of their own.
    target, wheels, site = WORK / "plugins-target", old / "wheels", old / "site"
    for example in ("dual", "planar"):
        build = ["maturin", "build", "--release", "-m", f"examples/{example}/Cargo.toml"]
        run(*build, "--out", wheels, cwd=old, CARGO_TARGET_DIR=target)
    build = ["cargo", "build", "--release", "--config=profile.release.opt-level=1", "-p", "probe"]
    run(*build, cwd=old / "examples", CARGO_TARGET_DIR=target)
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    run(*install, "--target", site, old / "examples/masked", *wheels.glob("*.whl"))
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    pytest, probe = [sys.executable, "-m", "pytest", "-q"], target / "release/libprobe.so"
    run(*pytest, "examples/planar/tests", cwd=old, PYTHONPATH=path)
    run(*pytest, "tests/plugin", cwd=old, PYTHONPATH=path, TREADLE_PLUGINS=probe)


def main() -> None:
    steps = {step.__name__: step for step in (api, python, examples, plugins)}
    if not set(sys.argv[1:]) <= set(steps):
        sys.exit(__doc__)
    os.environ["CARGO_TARGET_DIR"] = str(TARGET)
    try:
        for name in sys.argv[1:] or steps:
            steps[name]()
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
