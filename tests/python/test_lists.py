"""Lists: of a fixed length, growing, captured, and as arguments."""

import numpy as np
import pytest
from numpy_cases import agrees_with_numpy

from treadle import cuda
from treadle.errors import TypingError


@pytest.mark.parametrize(
    "body",
    [
        "c = [a, b]\nc += [3]\nc *= 2\nout[0, 0], out[0, 1] = len(c), c[5]",
        "c = [a] * 2 + [b]\nout[0, 0] = len(c) + c[0]\nc += (4,)\nout[0, 1] = sum(c)",
        "for i in range(2):\n    c = [i]\n    c += [b]\n    out[i] = c",
        "c = d = [a]\nc = c + [b]\nout[0] = len(c), len(d)",
        "c = d = (a,)\nc += (b,)\nout[0] = len(c), len(d)",
        "c, *d = a, b\nd += [3]\nout[0] = d",
        "out[tuple([0, 1])] = 7",
        "out[0] = isinstance([a], tuple), isinstance([a], list)",
        "out[0] = isinstance([a, b][1:] * 2, list), isinstance(tuple([a]), tuple)",
        "out[0] = [a, b] == (a, b), [a, b] != (a, b)\nout[1] = [a] == [a], [a] < [b]",
        "c = [a, 0] if a else [1.0, b]\nout[0] = c[0], isinstance(c, list)",
        "out[:] = np.array([[a, b], [3, 4]])",
        "out[0] = np.zeros([2, 3]).shape",
    ],
)
def test_results_are_pythons(define, body):
    function = define(body, np=np)
    found, expected = np.zeros((2, 2, 2), np.int64)
    function(expected, 1, 2)
    cuda.jit(function)[1, 1](found, 1, 2)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "body",
    [
        "out[[0, 1]] = out[[1, 0]]",
        "out[[0, 1]] = 5",
        "rows = [0, a]\nb = out[rows]",
        "b = (lambda rows: out[rows])([0, 1])",
        "b = out[([0, 1], 2)[0]]",
        "b = out[[0] + [1]]",
        "b = out[[0, 1] if a else [1, 0]]",
        "a, *rows = 0, 0, 1\nb = out[rows]",
    ],
)
def test_list_index_is_not_taken_for_a_tuple(define, body):
    function = define(f"{body}\nout[0] += b[-1] * 10" if "b = " in body else body)
    found, expected = np.arange(4.0).reshape(2, 2), np.arange(4.0).reshape(2, 2)
    function(expected, 1, 2)
    cuda.jit(function)[1, 1](found, 1, 2)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "body",
    [
        "c = [a, 2]\nsame = c\nc += [3]\nout[0] = len(same)",
        "c = same = [a]\nc *= 2\nout[0] = len(same)",
        "c = [a]\nbox = (c,)\nc += [3]\nout[0] = len(box[0])",
        "c = [a]\nsame = (lambda x: x)(c)\nc += [3]\nout[0] = len(same)",
        "def grow(items): items += [3]\nc = [a]\ngrow(c)\nout[0] = len(c)",
        "c = [a]\nfor i in range(2):\n    d = c\n    d += [3]\n    out[i] = len(d)",
    ],
)
def test_aliases_see_an_operator_in_place(agrees_with_python, body):
    agrees_with_python(body)


def shown(body):
    """A body that goes on to write the list `c`, and its length, to `out`."""
    return body + "\nout[-1] = len(c)\nfor at, item in enumerate(c): out[at] = item"


@pytest.mark.parametrize(
    "body",
    [
        "c = [0.0] * 3\nc[1] = a\nc[-1] += 0.5",
        "d = [0.0] * 5000\nd[a] = 1\nc = [sum(d), len(d), type(d) == list]",
        "d = [0.5] * b\nv = np.ones(b) + d\nv *= d\nc = [v.sum(), np.median(d)]",
        "c = [0] * a\nc[b] = 0.25",
        "c = a * [1, 2.5] + [0] * -b",
        "c = []\nfor i in range(a): c.append(i / 2)",
        "c = list()\nfor i in range(a): c.append(c[-1] * 1.5 if c else 2)",
        "c = [1]\nc.extend((a, 0.5))\nc.extend(range(b))\nc.extend(c)",
        "c = [1, 2]\nfor at in (0, -1, 99, -99, 2): c.insert(at, at)",
        "c = list(range(a))\nc.append(c.pop(0) + c.pop() * 10 + c.pop(-2) * 100)",
        "c = [a, b, 1, b]\nc.remove(b)\nc.reverse()\nc += [c.index(1), c.count(b), b in c]",
        "c = [a, b]\nd = c.copy()\nc.clear()\nc.append(len(d) + bool(c))",
        "c = list(range(9))\ndel c[b]\ndel c[:2]\ndel c[a:b]",
        "c = list(range(6))\nc[1:b] = [7, 8, 9.5]\nc[a:b] = c[:2]\nc[-2:] = ()",
        "d = list(range(9))\nc = d[a::-2] + d[:b] + [1, 2, 3, 4, 5, 6][b:a]\nd[1] = 50",
        "c = [1]\nfor i in range(b): c = c + [i]",
        "c = [] if a < b else [a, b]",
        "c = [a]\nfor x in c:\n    if x: c.append(x - 1)",
        "d = [1, 2]\nd.append(a)\nc = list(reversed(d)) + [x * y for x, y in zip(d, d[1:])]",
        "c = [3, a, -1, 0.5, b, 9, 2]\nc.sort()",
        "c = sorted(range(11), key=lambda x: x % b, reverse=a > b)",
        "c = [x for _, x in sorted([(a, 1), (b, 7), (b, 2), (0, 4)])]",
        "def grow(items, x): items.append(x)\nc = []\ngrow(c, 1)\ngrow(c, 0.5)",
        "def halves(n): return [i / 2 for i in range(n)]\nc = halves(a)\nc += halves(b)",
        "def copy(s): return [x for x in s]\nc = copy(out[:2])\nc[copy(range(a))[1]] = 7",
        "c, d = [1], [2]\n(c if a > b else d).append(a)\n(c if a < b else d).append(b)\nc += d",
        "rows = [[], []]\nfor i in range(a): rows[i % 2].append(i)\nc = rows[1] + rows[0]",
        "c, d = [0], [1]\nfor i in range(a):\n    c, d = d, c\n    c.append(len(d))",
        "c = [1]\nfor i in range(b):\n    d = []\n    for x in c: d += [x, x + i]\n    c = d",
        "c = [0]\nfor i in range(a):\n    d = [i]\n    if i == b: c = d\n    d.append(9)",
        "c, *d = a, b, 1\nd.append(c)\nc = d\nx, y, z = c\nc.append(x + y * z)",
        "c = None\nfor i in range(a):\n    if c is None: c = []\n    c.append(i)",
        "d = [a]\nd.append(b)\nc = [d == [a, b], d != d, d < [a, a], d >= [a], d == (a, b)]",
        "d, e = [a], [a]\nsame = d\nc = [d is e, d is same, d is not e, d == e]",
        "d = [a] * b\nc = [isinstance(d, list), isinstance(d, tuple), min(d), sum(d)]",
        "d = [a] * b\nv = np.array(d)\nd[0] = 1\nc = [v[0], np.sum(d), np.zeros([2, 3]).size]",
        "d = []\nfor i in range(b): d.append(out[i:])\nd[1][5] = 4\nc = [len(v) for v in d]",
    ],
)
def test_a_list_changes_as_in_python(agrees_with_python, body):
    agrees_with_python(shown(body), size=16)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32, np.complex128])
@pytest.mark.parametrize(
    "code",
    [
        "np.array(list(zip(a, a[1:]))), np.array([[x, x, a[0]] for x in a if x])",
        "np.array([((x, a[0]), (a[1], x), (x, x)) for x in a], np.complex64)",
        "rows = [(x, a[0]) for x in a[:3]]; b = a.reshape(3, 2); b[:] = rows; b, np.sort(rows)",
    ],
)
def test_a_list_of_rows_converts_to_an_array(code, dtype):
    agrees_with_numpy(code, {"a": np.array([4, 0, 9, 1, 0, 7], dtype)}, any_layout=False)


@pytest.mark.parametrize("row", ["(x, 1)", "((x, x), (x,))", "()"])
def test_a_list_of_irregular_rows_converts_to_no_array(row):
    with pytest.raises(TypingError, match="rows of one type"):
        agrees_with_numpy(f"np.array([{row} for x in a[:0]])", {"a": np.ones(2)})


def test_a_list_grows_past_its_slot(agrees_with_python):
    body = """
        seen = [a]
        while a != 1:
            a = 3 * a + 1 if a % 2 else a // 2
            seen.append(a)
        out[0] = len(seen) * 1_000_000 + max(seen) + seen.pop()
    """
    agrees_with_python(body, a=703)


def test_each_thread_has_its_own_lists():
    @cuda.jit
    def divisors(out):
        n = cuda.grid(1)
        for _ in range(3):
            found = [d for d in range(1, 40 * n) if n % d != 1]
            out[n] += len(found) + found[len(found) // 2] if found else -1

    found, expected = np.zeros((2, 64), np.int64)
    divisors[2, 32](found)
    for n in range(64):
        items = [d for d in range(1, 40 * n) if n % d != 1]
        expected[n] = 3 * (len(items) + items[len(items) // 2] if items else -1)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("c = [a]\nc.pop()\nc.pop()", IndexError, "pop index -1 is out of range"),
        ("c = [a]\nc[b] = 1", IndexError, "index 2 is out of range for a list of length 1"),
        ("c = [a]\nc.remove(b)", ValueError, "not in"),
        ("c = [a]\nc.append(out)", TypingError, "cannot hold both int64 and float64"),
        ("c = []\nc.append(c)", TypingError, "cannot hold itself"),
        ("c, d = [], []\nc.append(d)\nd.append([c])", TypingError, "cannot hold itself"),
        ("c = TABLE\nc.append(a)", TypingError, "made outside the kernel"),
        ("c = TABLE if a else [1, 2]\nc[0] = a", TypingError, "made outside the kernel"),
        ("c = TABLE\nc += [a]", TypingError, "made outside the kernel"),
        ("c = TABLE\nout[0] = c is TABLE", TypingError, "made outside the kernel"),
        ("c = [a, b]\nc[::2] = [1]", TypingError, "cannot have a step"),
    ],
)
def test_errors_name_the_line(define, body, error, message):
    with pytest.raises(error, match=message) as caught:
        cuda.jit(define(body, TABLE=[3, 4]))[1, 1](np.zeros(2), 1, 2)
        cuda.synchronize()
    assert "kernel.py" in str(caught.value) + "".join(getattr(caught.value, "__notes__", []))


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = WEIGHTS[b - 1] * len(WEIGHTS)",
        "out[:2] = sum(WEIGHTS), GRID[a % 2][b % 2]",
        "c = list(WEIGHTS)\nc.append(a)\nout[:2] = sum(c), isinstance(WEIGHTS, list)",
        "out[:4] = OPTIONS['scale'], OPTIONS['shape'][1], 'shape' in OPTIONS, len(OPTIONS)",
        "out[:3] = OPTIONS.get('other', a), OPTIONS.get('scale', a), isinstance(OPTIONS, dict)",
        "out[:5] = MASS[a], MASS.get(b, -1), MASS.get(b) is None, a in MASS, b in MASS",
        "for key, value in MASS.items(): out[key] = value\nout[0] = sum(MASS) + max(MASS.values())",
        "out[0] = {1: 2}[a] if OPTIONS['debug'] else PAIRS[a, b]",
    ],
)
def test_global_lists_and_dictionaries_are_constants(agrees_with_python, body):
    agrees_with_python(
        body,
        WEIGHTS=[0.25, 0.5, 0.125],
        GRID=[[1, 2], [3, 4.5]],
        OPTIONS={"scale": 1.5, "shape": (2, 3), "debug": False},
        MASS={1: 1.008, 5: 10.81, 6: 12},
        PAIRS={(3, 5): 1, (5, 3): 2},
    )


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("out[0] = MASS[b]", KeyError, "not in the dictionary"),
        ("out[0] = MASS[7]", TypingError, "no key 7"),
        ("MASS[a] = 2", TypingError, "cannot be changed"),
    ],
)
def test_errors_of_dictionaries(define, body, error, message):
    with pytest.raises(error, match=message):
        cuda.jit(define(body, MASS={1: 1.0, 5: 2.0}))[1, 1](np.zeros(2), 1, 2)
        cuda.synchronize()


def test_a_list_of_arrays_is_an_argument():
    @cuda.jit
    def kernel(parts):
        parts[cuda.grid(1)][-1] = len(parts) + cuda.grid(1)

    parts = [np.zeros(2), cuda.to_device(np.zeros(3)), np.zeros(4)[::2]]
    kernel[1, 3](parts)
    assert [part[-1] for part in parts] == [3, 4, 5]
