"""Plugins, installed beside the stock wheel in a new environment. `make test` builds them first."""

import os
import shutil
import site
import subprocess
import textwrap
import tomllib
import venv

import pytest
from programs import ROOT, python, treadle, write

WHEELS = sorted(ROOT.glob("dist/plugins/*.whl"))
PROBE = ROOT / "dist/probe/libprobe.so"
MASKED = ROOT / "examples/masked"

pytestmark = pytest.mark.skipif(
    not (WHEELS and PROBE.exists()), reason="run `make plugins dist/probe/libprobe.so`"
)

KERNEL = """
    import numpy as np
    from treadle import cuda
    from treadle.extending import symbol

    def kernel(x, out):
        out[0] = planar.vec2(dual.Dual(x, 1), 4).length.slope

    planar, dual = symbol("planar"), symbol("dual")
    kernel = cuda.jit(kernel)

    def run(kernel):
        out = np.zeros(1)
        kernel[1, 1](3.0, out)
        return round(out[0], 6)
"""


class Environment:
    """A virtual environment. It borrows NumPy and pytest from the one that runs the tests."""

    def __init__(self, folder):
        venv.create(folder)
        self.python = folder / "bin/python"
        [self.site] = folder.glob("lib/*/site-packages")
        install = ["install", "-q", "--no-index", "--no-deps", *ROOT.glob("dist/*.whl"), *WHEELS]
        python("-m", "pip", "--python", self.python, *install, PYTHONPATH=None)
        borrowed = [*site.getsitepackages(), str(MASKED / "src")]
        (self.site / "borrowed.pth").write_text("\n".join(borrowed))
        declared = tomllib.loads((MASKED / "pyproject.toml").read_text())["project"]["entry-points"]
        metadata = self.site / "treadle_masked-0.1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text("Name: treadle-masked\nVersion: 0.1.0\n")
        module = declared["treadle.extensions"]["masked"]
        (metadata / "entry_points.txt").write_text(f"[treadle.extensions]\nmasked = {module}\n")

    def library(self, package):
        [path] = (self.site / package).rglob("*.so")
        return path

    def run(self, *arguments, **variables):
        variables = {**os.environ, **{name: str(value) for name, value in variables.items()}}
        command = [self.python, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, env=variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def pytest(self, path, **variables):
        return self.run("-m", "pytest", "-q", "-p", "no:cacheprovider", path, **variables).stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("environment"))


@pytest.fixture(scope="module")
def libraries(installed):
    return [installed.library(name) for name in ("treadle_planar", "treadle_dual_numbers")]


def program(*parts):
    return "\n".join(map(textwrap.dedent, parts))


def test_the_wheels_are_small_and_have_no_llvm(libraries):
    assert [wheel.stat().st_size < 5e6 for wheel in WHEELS] == [True, True]
    assert [b"LLVMContext" in path.read_bytes() for path in libraries] == [False, False]


def test_two_plugins_and_a_python_extension_in_one_kernel(installed):
    assert " passed" in installed.pytest(ROOT / "examples/planar/tests")


def test_everything_that_an_extension_registers(installed):
    """The probe requires a plugin that only an entry point names."""
    tests = ROOT / "tests/plugin/test_probe.py"
    assert " passed" in installed.pytest(tests, TREADLE_PLUGINS=PROBE, TREADLE_TARGET="cpu")


def test_the_order_of_imports_changes_no_code(installed, tmp_path):
    orders = ["os", "treadle_planar, treadle_dual_numbers", "treadle_dual_numbers, treadle_planar"]
    entries = []
    for modules in orders:
        code = program(f"import {modules}", KERNEL, "print(run(kernel))")
        script = write(tmp_path / "main.py", code)
        done = installed.run(script, TREADLE_CACHE="1", TREADLE_CACHE_DIR=tmp_path / "cache")
        assert done.stdout == "0.6\n" and "failed to load" not in done.stderr
        files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
        entries.append([(path, path.stat().st_ino) for path in files])
    assert len(entries[0]) == 1 and entries == 3 * entries[:1], "later runs hit the disk cache"


def test_an_overload_wins_its_tie_with_a_plugin_that_is_loaded_later(libraries):
    code = """
        import sys
        import numpy as np
        from treadle import cuda, extending

        extending.overload_attribute(extending.Type, "length")(lambda value: lambda value: -1.0)
        extending.load_plugin(sys.argv[1])
        planar, out = extending.symbol("planar"), np.zeros(1)

        @cuda.jit
        def kernel(out):
            out[0] = planar.vec2(3.0, 4.0).length

        kernel[1, 1](out)
        print(out[0])
    """
    assert python("-c", program(code), libraries[0]).stdout == "-1.0\n"


def test_a_plugin_that_requires_another_finds_it_whatever_was_imported(installed):
    code = (
        f"from treadle import extending as e; e.load_plugin({str(PROBE)!r}); e.symbol('probe').nan"
    )
    installed.run("-c", code)


def test_a_pickled_kernel_brings_the_plugins_that_were_loaded_by_path(libraries, tmp_path):
    calls = (f"load_plugin({str(path)!r})" for path in libraries)
    loads = program("from treadle.extending import load_plugin", *calls)
    dumps = "import pickle; open('kernel', 'wb').write(pickle.dumps(kernel))"
    python("-c", program(loads, KERNEL, dumps), cwd=tmp_path)
    runs = "import pickle; print(run(pickle.load(open('kernel', 'rb'))))"
    assert python("-c", program(KERNEL, runs), cwd=tmp_path).stdout == "0.6\n"


def test_the_command_line_loads_by_path_and_an_artifact_needs_no_plugin(libraries, tmp_path):
    options = [part for path in libraries for part in ("--plugin", path)]
    assert "planar.dot" in treadle("extensions", "planar", *options).stdout
    write(tmp_path / "slope.py", program(KERNEL, "if __name__ == '__main__': print(run(kernel))"))
    assert treadle("run", *options, "slope.py", cwd=tmp_path).stdout == "0.6\n"
    assert treadle(*options, "check", "slope.py", cwd=tmp_path).stdout == "0.6\n"
    compiling = ["compile", "slope.py:kernel", "-s", "f8, f8[:]", "--emit", "artifact", *options]
    treadle(*compiling, cwd=tmp_path)
    runs = "print(run(cuda.load_artifact('kernel.treadle')))"
    assert python("-c", program(KERNEL, runs), cwd=tmp_path).stdout == "0.6\n"


def test_a_host_with_no_interpreter_loads_by_path(libraries, tmp_path):
    write(tmp_path / "k.py", "import dual\ndef k(x):\n    x[0] = dual.Dual(x[0]).value + 1\n")
    compiling = ["compile", "k.py:k", "-s", "f8[:]", "--no-import", "--emit", "typed"]
    assert "dual(float64)" in treadle(*compiling, "--plugin", libraries[1], cwd=tmp_path).stdout
    refusal = treadle(*compiling, "--plugin", PROBE, status=1, cwd=tmp_path).stderr
    assert "'probe' requires 'dual_numbers', which is missing" in refusal


REFUSED = """
    import sys
    from treadle import cuda, errors, extending

    for path in sys.argv[1:]:
        try:
            extending.load_plugin(path)
        except errors.ExtensionError as error:
            print(error)
    cuda.jit(lambda: None)[1, 1]()
"""


def refusals(*paths, **variables):
    """The errors of loading some plugins in a process that then runs a kernel."""
    return python("-c", program(REFUSED), *paths, **variables).stdout.splitlines()


def test_a_damaged_plugin_is_named(tmp_path):
    whole = PROBE.read_bytes()
    damages = [b"", b"not a library" * 9, whole[:100], whole[: len(whole) // 2], whole[:-1]]
    paths = [tmp_path / f"lib{index}.so" for index in range(len(damages))]
    for path, contents in zip(paths, damages, strict=True):
        path.write_bytes(contents)
    for path, error in zip(paths, refusals(*paths), strict=True):
        assert f"cannot load the plugin {path}: the file is damaged" in error
    missing, empty = refusals(tmp_path / "absent.so", ROOT / "docs")
    assert "absent.so: No such file" in missing and "docs: the folder has 0 shared" in empty


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("unsigned treadle_plugin_version(void) { return 9999; }", "it needs version 9999"),
        ("int unrelated;", "it is not a plugin"),
        ("extern int absent; int *needed = &absent;", "undefined symbol: absent"),
    ],
)
def test_a_newer_plugin_or_another_library_is_named(code, reason, tmp_path):
    path = tmp_path / "libother.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-o", path, "-"], input=code.encode(), check=True
    )
    [error] = refusals(path)
    assert f"cannot load the plugin {path}" in error and reason in error


def test_a_missing_dependency_and_a_panic_while_installing_are_named(libraries):
    [error] = refusals(PROBE, libraries[1], PROBE)
    assert f"{PROBE}: its extension 'probe' requires 'dual_numbers', which is missing" in error
    [error] = refusals(libraries[1], PROBE, PROBE_PANICS="1")
    assert f"{PROBE}: the extension 'probe' panicked: told to panic" in error


def test_a_copy_of_a_plugin_is_no_clash(libraries, tmp_path):
    assert refusals(libraries[0], libraries[0], shutil.copy(libraries[0], tmp_path)) == []


def test_an_installed_plugin_that_is_damaged_leaves_the_others_working(tmp_path):
    environment = Environment(tmp_path)
    os.truncate(environment.library("treadle_planar"), 100_000)
    done = environment.run("-c", "from treadle.extending import symbol; symbol('dual').Dual")
    assert "'planar' (treadle_planar) failed to load" in done.stderr and "damaged" in done.stderr
