"""Kernels compiled ahead of time. `artifact/tests` damages files more thoroughly."""

import collections
import enum
import pickle
import re

import numpy as np
import pytest
from programs import ROOT, python, write

from treadle import cuda, errors, optional, typeof
from treadle.cuda.random import create_xoroshiro128p_states

FIXTURE = ROOT / "tests/fixtures/smooth-v1.treadle"
on_gpu = pytest.mark.skipif(not cuda.get_current_device().is_gpu, reason="needs a GPU")


def compiled_for(kernel, *arguments, **options):
    return cuda.compile_artifact(kernel, tuple(map(typeof, arguments)), **options)


def ramp(x, n, out):
    tile = cuda.shared.array(cuda.blockDim.x, x.dtype)
    steps = cuda.local.array(n, x.dtype)
    tile[cuda.threadIdx.x] = x[cuda.grid(1)]
    cuda.syncthreads()
    for k in range(n):
        steps[k] = k
    if tile[0] < 0:
        raise ValueError("negative")
    out[cuda.grid(1)] = tile[-1 - cuda.threadIdx.x] + steps[int(tile[0]) % n] + steps[n - 1]


@pytest.fixture(scope="module")
def ramps(tmp_path_factory):
    path = tmp_path_factory.mktemp("artifacts") / "ramp.treadle"
    cuda.compile_artifact(ramp, "void(float64[:], int32, float64[:])").save(path)
    return cuda.load_artifact(path)


@pytest.mark.parametrize("threads, n", [(1, 1), (7, 5), (96, 100), (32, 5000)])
def test_arrays_are_sized_by_each_launch(ramps, threads, n):
    x, out = np.arange(2.0 * threads)[::2], np.zeros(threads)
    ramps[1, threads](x, n, out)
    np.testing.assert_array_equal(out, x[::-1] + n - 1)
    plan = ramps.launch_plan(1, threads, x, n, out)
    assert [array.bytes for array in plan.arrays] == [8 * threads, 8 * n]
    assert plan.uses_scratch == (n == 5000)


def test_device_arrays_streams_and_pickling(ramps):
    stream = cuda.stream()
    x = cuda.to_device(np.arange(4.0), stream)
    pickle.loads(pickle.dumps(ramps))[1, 4, stream](x, 1, x)
    stream.synchronize()
    assert x.copy_to_host().tolist() == [3, 2, 1, 0]


def test_an_exception_keeps_its_line(ramps):
    with pytest.raises(ValueError, match=r"(?s)negative.*test_artifacts.py:\d+"):
        ramps[1, 1](-np.ones(1), 1, np.zeros(1))


def test_overlapping_arguments_get_code_that_allows_for_it():
    def twice(a, b):
        a[0] = b[0] + 1
        a[1] = b[0] + 1

    x = np.zeros(2)
    compiled_for(twice, x, x)[1, 1](x, x)
    assert x.tolist() == [1, 2]


def test_a_stride_past_32_bits_gets_code_that_allows_for_it():
    def stride_of(x, out):
        out[0] = x.strides[0]

    wide, out = np.lib.stride_tricks.as_strided(np.zeros(1), (1,), (1 << 33,)), np.zeros(1, int)
    cuda.compile_artifact(stride_of, "float64[:], int64[:]")[1, 1](wide, out)
    assert out[0] == 1 << 33


def test_every_kind_of_argument_is_passed():
    def gather(pair, point, z, maybe, nothing, when, cell, cells, grid, out):
        out[0], out[1], out[2] = pair[0], pair[1][1], point.x * point.y[0]
        out[3], out[4] = z.imag, -1 if maybe is None else maybe
        out[5], out[6] = when > np.timedelta64(1, "s"), nothing is None
        out[7], out[8] = cell.b + cells[1].a, grid[1, 0]

    Point = collections.namedtuple("Point", "x y")
    cells = np.array([(1, 2), (3, 4)], [("a", "i1"), ("b", "f8")])
    grid, out = np.asfortranarray([[1, 2], [3, 4]]), np.zeros(9)
    arguments = [(np.int8(-3), (True, np.float16(0.5))), Point(2, np.ones(1)), np.complex64(2j)]
    arguments += [7, None, np.timedelta64(2, "s"), cells[0], cells, grid, out]
    types = list(map(typeof, arguments))
    types[3] = optional(types[3])
    artifact = cuda.compile_artifact(gather, tuple(types))
    artifact[1, 1](*arguments)
    assert out.tolist() == [-3, 0.5, 2, 2, 7, 1, 1, 5, 3]
    artifact[1, 1]((np.int64(-4), (1, 2)), (3, np.ones(1)), np.float32(1), None, *arguments[4:])
    assert out.tolist() == [-4, 2, 3, 0, -1, 1, 1, 5, 3]
    with pytest.raises(TypeError, match="'grid'.*contiguous in F order"):
        artifact[1, 1](*arguments[:-2], grid.copy("C"), out)


@pytest.mark.parametrize(
    "arguments, expected",
    [
        ((np.zeros(1), 1), "takes 3 arguments, not 2"),
        ((np.zeros(1, "f4"), 1, np.zeros(1)), "'x' of ramp: expected 1-d array of float64"),
        ((np.zeros(1), 2**31, np.zeros(1)), "expected int32, not the integer 2147483648"),
        ((np.zeros(9, "u1")[1:].view("f8"), 1, np.zeros(1)), "aligned to 8 bytes"),
        ((np.zeros(1), 1, np.broadcast_to(0.0, 1)), "read-only"),
    ],
)
def test_wrong_arguments_are_refused(ramps, arguments, expected):
    with pytest.raises(TypeError, match=expected):
        ramps[1, 1](*arguments)


def test_an_argument_that_exists_only_in_this_process_is_refused():
    with pytest.raises(errors.UnsupportedError, match="only an extension can pass its argument"):
        compiled_for(lambda pair: None, (1, np.float32))


def test_an_enum_is_passed_unless_its_members_have_changed():
    Colour = enum.Enum("Colour", {"RED": "r", "GREEN": "g"})

    def is_green(colour, out):
        out[0] = colour == Colour.GREEN

    out = np.zeros(1)
    artifact = compiled_for(is_green, Colour.RED, out)
    for colour in [Colour.GREEN, Colour.RED]:
        artifact[1, 1](colour, out)
        assert out[0] == (colour is Colour.GREEN)
    with pytest.raises(TypeError, match=r"'colour'.*Colour\[RED=0, GREEN=1\]"):
        artifact[1, 1](enum.Enum("Colour", {"GREEN": "g", "RED": "r"}).GREEN, out)


def test_a_fixed_width_string_is_padded_but_never_cut():
    def store(word, out):
        out[0] = word

    out = np.zeros(1, "S4")
    artifact = compiled_for(store, np.bytes_("four"), out)
    artifact[1, 1](np.bytes_("ab"), out)
    assert out[0] == b"ab"
    with pytest.raises(TypeError, match="too long for S4"):
        artifact[1, 1](np.bytes_("eleven"), out)


def test_ragged_data_is_passed_if_it_has_the_same_form():
    ak = pytest.importorskip("awkward")

    def totals(events, first, out):
        for hit in events[cuda.grid(1)]:
            out[cuda.grid(1)] += hit.x * first.x

    events, out = ak.Array([[{"x": 1}, {"x": 2}], [], [{"x": 5}]]), np.zeros(3)
    artifact = compiled_for(totals, events, events[0, 0], out)
    artifact[1, 3](ak.Array([[{"x": 3}], [{"x": 4}, {"x": 5}], []]), events[0, 1], out)
    assert out.tolist() == [6, 18, 0]
    with pytest.raises(TypeError, match="argument 'events'"):
        artifact[1, 3](events[[2, 1, 0]], events[0, 1], out)


WINDOWS = """
import numpy as np
from treadle import cuda, types
from treadle.extending import Extension

extension = Extension("windows", "1")

class Window:
    def __init__(self, items, gain):
        self.items, self.gain = items, gain

class WindowType(types.Type):
    def __init__(self, gain):
        self.gain = gain
        super().__init__(f"Window({gain})")

@extension.model(WindowType)
def model(ty):
    return {"items": types.float64[::1], "gain": ty.gain, "base": "pointer", "mask": "i8"}

extension.members(WindowType, "items", "gain")

@extension.typeof(Window)
def type_of(window):
    return WindowType(types.int64 if isinstance(window.gain, int) else types.float64)

@extension.unbox(WindowType)
def unbox(ty, window, unboxing):
    items = np.array(window.items, float)
    unboxing.write_back(lambda: setattr(window, "items", items.tolist()))
    return items, window.gain, np.zeros(1, "u2"), 255

def amplify(windows):
    windows[0].items[cuda.grid(1)] *= windows[0].gain
"""


def test_a_type_defined_in_python_is_passed_with_and_without_its_extension(tmp_path):
    write(tmp_path / "windows.py", WINDOWS)
    with_extension = """if True:
        import pytest
        from windows import *
        artifact = cuda.compile_artifact(amplify, (types.UniTuple(WindowType(types.int64), 1),))
        artifact.save("amplify.treadle")
        window = Window([1, 2], 3)
        artifact[1, 2]((window,))
        assert window.items == [3, 6]
        with pytest.raises(TypeError, match=r"expected Window.int64.*not Window.float64"):
            artifact[1, 2]((Window([1, 2], 0.5),))
    """
    python("-c", with_extension, cwd=tmp_path)
    artifact, items = cuda.load_artifact(tmp_path / "amplify.treadle"), np.ones(2)
    artifact[1, 2](((items, 5, None, -1),))
    assert items.tolist() == [5, 5]
    with pytest.raises(TypeError, match=r"base: expected an array, an address or None, not str"):
        artifact[1, 2](((items, 5, "here", -1),))


@pytest.mark.parametrize("options", ["", "lineinfo=True", "debug=True, opt=False"])
def test_no_absolute_path_is_kept_and_errors_still_name_their_files(tmp_path, options):
    callee = """
        from treadle import cuda

        @cuda.jit(device=True)
        def check(n):
            if n == {}:
                raise ValueError("refused")
            return check(n - 10) if n > 10 else 0
    """
    (tmp_path / "project/parts").mkdir(parents=True)
    write(tmp_path / "project/parts/near.py", callee.format(1))
    write(tmp_path / "far.py", callee.format(2))
    source = f"""
        import os, sys
        sys.path.append(os.getcwd())
        import far
        from parts import near
        from treadle import cuda
        from treadle.cuda.random import xoroshiro128p_uniform_float32 as uniform

        @cuda.jit({options})
        def kernel(n, states, out):
            fixed, sized = cuda.shared.array(4, out.dtype), cuda.local.array(n, out.dtype)
            fixed[n % 4] = sized[n // 2] = near.check(n) + far.check(n)
            cuda.syncthreads()
            out[0] = fixed[n % 3] + sized[n // 3] + uniform(states, 0)

        import numpy, treadle
        arguments = 1, cuda.random.create_xoroshiro128p_states(1, 0), numpy.zeros(1)
        cuda.compile_artifact(kernel, tuple(map(treadle.typeof, arguments))).save("k.treadle")
    """
    python(write(tmp_path / "project/main.py", source), cwd=tmp_path)
    contents = (tmp_path / "k.treadle").read_bytes()
    assert not re.findall(rb'"/\w[^"]*"', contents)
    assert bytes(tmp_path) not in contents and cuda.__path__[0].encode() not in contents
    artifact = cuda.load_artifact(tmp_path / "k.treadle")
    for n, place in [(1, "parts/near.py:7"), (2, "far.py:7")]:
        with pytest.raises(ValueError, match=f"(?s)refused.* at {place}"):
            artifact[1, 1](n, create_xoroshiro128p_states(1, 0), np.zeros(1))
            cuda.synchronize()


@on_gpu
def test_a_captured_device_array_is_refused():
    table = cuda.to_device(np.ones(1))

    def look_up(out):
        out[0] = table[0]

    with pytest.raises(errors.UnsupportedError, match="captures a device array"):
        cuda.compile_artifact(look_up, "float64[:]")


def test_the_first_releases_file_is_read():
    smooth, x = cuda.load_artifact(FIXTURE), np.arange(4, dtype=np.float32)
    assert (smooth.name, smooth.compute_capability) == ("smooth", (7, 5))
    assert (
        smooth.signature.startswith("void(float32[::1], int64") and ".entry" in smooth.inspect_asm()
    )
    assert smooth.launch_plan(1, 4, x, 1, (1, 0), x).shared_bytes == 160


@on_gpu
def test_the_first_releases_file_runs():
    x, out = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
    cuda.load_artifact(FIXTURE)[1, 4](x, 1, (1, 0), out)
    assert out.tolist() == [1, 3, 6, 8]


@pytest.mark.parametrize(
    "spoil, expected",
    [
        (lambda whole: b"", "not a treadle artifact"),
        (lambda whole: whole[:-1], "damaged"),
        (lambda whole: whole.replace(b"sm_75", b"sm_80"), "damaged"),
        (lambda whole: whole[:8] + b"\x63" + whole[9:], "version 99, which is newer"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, spoil, expected):
    (tmp_path / "bad.treadle").write_bytes(spoil(FIXTURE.read_bytes()))
    with pytest.raises(errors.ArtifactError, match=f"bad.treadle: .*{expected}"):
        cuda.load_artifact(tmp_path / "bad.treadle")
