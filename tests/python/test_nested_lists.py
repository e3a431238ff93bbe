"""Lists of lists and of arrays, whose items are made in loops and so live in the arena."""

import random

import numpy as np
import pytest
from numpy_cases import agrees_with_numpy

from treadle import cuda
from treadle.errors import LoweringError

VALUES = {"a": np.array([4.5, -1, 9.25, 0.5]), "k": np.array([5, -3, 8, 1, 0, 12, 2])}


@pytest.mark.parametrize(
    "code",
    [
        "c = [[0] * n for _ in range(n)]; c[1][2] = 0.5; np.array(c)",
        "c = [[0] * n] * n; c[1][2] = 5; np.array(c)",
        "np.array([[[i + j * q for q in range(n)] for j in range(2)] for i in range(40)])",
        "c = [list(range(j)) for j in range(20 * n)]; sum([sum(row) for row in c]), len(c[7])",
        "c = [[] for _ in k]; _ = [c[i % 7].append(i / 2) for i in range(70 * n)]; np.array(c)",
        "c = [[v, n] for v in k]; c[0].append(3); c.sort(reverse=True); c[0][0], len(c[2])",
        "c = [list(k) for _ in range(n)]; c[0] is c[1], c[0] is c[0], list(k) in c",
        "c = [list(k) for _ in range(n)]; d = c.copy(); d[0][0] = 9; d[1] = [1]; np.array(c)",
        "c = [list(k) for _ in range(n)]; d = [r[:] for r in c]; d[0][0] = 9; c < d, np.array(c)",
        "c = [(i, list(range(i))) for i in range(n)]; c[2][1].append(7); c[2][1][2], c[1][0]",
        "c, row = [], [1, 2]; c.append(row); c.append(row); c[0][0] = n; row[0], c[1][0]",
        "c = [np.zeros(i) + i for i in range(20 * n)]; c[2][0] = 7; c[0], c[2], c[-1]",
        "np.array([a * i for i in range(n)]), np.sum([a[i : i + 2] for i in range(3)])",
        "np.stack([a * i for i in range(n)]), np.stack([k[i % 2 :][:3] for i in k], axis=-1)",
        "np.stack([np.outer(a, k) + i for i in range(n)], 1), np.stack([i for i in range(n)])",
        "np.concatenate([a[:i] for i in range(n)]), np.hstack([list(k[:i]) for i in range(1, n)])",
        "c = [np.outer(a, k[:i]) for i in range(n)]; np.concatenate(c, 1), np.concatenate(c, None)",
        "c = [a * i for i in range(n)]; np.vstack(c), np.dstack(c), np.column_stack(c)",
        "m = np.outer(a, k); np.concatenate(m), np.vstack(m), np.stack(m.T, axis=n % 2)",
        "sum([a.astype(np.float32) for _ in range(n)]), sum(k.astype(np.uint8) for _ in a)",
        "np.array([[(i, j) for j in range(2)] for i in range(n)], np.float32)",
        "np.array([[v for v in a], [n * v for v in a]])",
        "np.array([list(range(min(i + 3, n))) for i in range(2)])",
        "np.array([a[: min(i + 3, n)] for i in range(2)])",
    ],
)
def test_values_are_pythons(code):
    agrees_with_numpy(code, *({**VALUES, "n": n} for n in (3, 30)))


STATEMENTS = [
    "{grid} = [[t + i] * {size} for i in range(3)]",
    "{grid} = [{row}, [t] * {size}, {row}[:]]",
    "{grid} = [[v + 1 for v in row] for row in {grid}]",
    "{grid} = {grid}",
    "{grid}[{index}] = {row}",
    "{grid}[{index}] = [t - i for i in range({size})]",
    "{grid}[{index}].append(t)",
    "{grid}[{index}][0] += t",
    "{row} = {grid}[{index}]",
    "{row} = [t] * {size}",
    "{row}.append(t)",
    "t = (t * 31 + sum({row})) % 1009",
    "t = (t * 31 + sum([sum(row) for row in {grid}])) % 1009",
]


def generate(seed):
    """Loops of statements, after each of which only the variables that are used later are live."""
    chosen = random.Random(seed)
    words = {"grid": "pq", "row": "rs", "size": ["b", "40", "700"], "index": ["0", "t % 3"]}

    class Words:
        def __getitem__(self, name):
            return chosen.choice(words[name])

    def block(depth):
        for _ in range(chosen.randint(2, 4)):
            if depth < 2 and chosen.random() < 0.4:
                yield "for _ in range(b + 1):"
                yield from ("    " + line for line in block(depth + 1))
            else:
                yield chosen.choice(STATEMENTS).format_map(Words())
        yield chosen.choice(STATEMENTS[-2:]).format_map(Words())

    start = ["t, r, s = a, [1], [2]", "p, q = [[3], [4], [5]], [[6], [7], [8]]"]
    fresh = [chosen.choice(STATEMENTS[:2]).replace("{grid}", grid) for grid in "pq"]
    fresh = ["r, s = [t], [t, 1]", *(line.format_map(Words()) for line in fresh)]
    body = [*(line for line in fresh if chosen.random() < 0.8), *block(1)]
    loop = ["for _ in range(b + 2):", *("    " + line for line in body)]
    return "\n".join([*start, *loop, *block(0), "out[cuda.grid(1)] = t"])


@pytest.mark.parametrize("seed", range(8))
def test_generated_programs_agree_with_python(define, seed):
    body = generate(seed)
    expected, found = np.zeros(1, np.int64), np.zeros(40, np.int64)
    define(body.replace("cuda.grid(1)", "0"))(expected, 1, 2)
    cuda.jit(define(body, cuda=cuda))[2, 20](found, 1, 2)
    assert (found == expected).all(), body


def test_memory_is_reused_once_no_row_can_be_reached():
    @cuda.jit
    def kernel(out, length):
        for step in range(out.size):
            rows = [np.empty(length) for _ in range(4)]
            for row in rows:
                row[-1] = step
            out[step] = rows[0][-1] + rows[3][-1]

    out = np.zeros(50_000)
    kernel[1, 1](out, 1 << 18)  # 400 GiB in all.
    assert (out == 2 * np.arange(out.size)).all()
    assert "each iteration takes new memory" in kernel.report()


def test_a_row_that_the_device_cannot_hold_is_an_error_and_the_next_launch_works():
    @cuda.jit
    def kernel(out, lengths):
        rows = [np.empty(length) for length in lengths]
        rows[0][0] = 7
        out[0] = rows[0][0] + len(rows[-1])

    out = np.zeros(1)
    with pytest.raises(MemoryError, match=r"(?s)needs 8796093022208 bytes.*test_nested_lists.py"):
        kernel[1, 1](out, np.array([3, 1 << 40]))
    kernel[1, 1](out, np.array([3, 1000]))
    assert out[0] == 1007


def test_each_thread_keeps_its_rows_across_barriers():
    @cuda.jit
    def kernel(out):
        thread, rows = cuda.grid(1), []
        for step in range(5):
            rows.append([thread + step] * (thread + 1))
            cuda.syncthreads()
        out[thread] = sum([sum(row) for row in rows])

    out, threads = np.zeros(512, np.int64), np.arange(512)
    kernel[8, 64](out)
    assert (out == (5 * threads + 10) * (threads + 1)).all()


def test_an_array_from_an_earlier_iteration_is_kept():
    @cuda.jit
    def kernel(out):
        y, history = np.ones(3), []
        for _ in range(len(out)):
            y = y - 0.5 * y
            history.append(y)
        out[:] = history

    out = np.zeros((4, 3))
    kernel[1, 1](out)
    assert out[:, 2].tolist() == [0.5, 0.25, 0.125, 0.0625]


@cuda.jit(device=True)
def put_deep(rows, index, row, depth):
    if depth:
        put_deep(rows, index, row, depth - 1)
    else:
        rows[index] = row


def test_a_recursive_function_can_keep_its_callers_array():
    @cuda.jit
    def kernel(out):
        rows = [out] * len(out)
        for i in range(len(out)):
            put_deep(rows, i, np.full(2, i + 1.0), i)
        out[:] = [row[1] for row in rows]

    out = np.zeros(3)
    kernel[1, 1](out)
    assert out.tolist() == [1, 2, 3]


@cuda.jit(device=True)
def fill_deep(rows, depth):
    rows[depth] = np.full(2, 1.0)
    if depth:
        fill_deep(rows, depth - 1)


def test_a_recursive_function_cannot_keep_an_array_of_its_own():
    @cuda.jit
    def kernel(out):
        rows = [out] * len(out)
        fill_deep(rows, len(out) - 1)
        out[0] = rows[1][0]

    with pytest.raises(LoweringError, match=r"(?s)made in a recursive function.*test_nested_lists"):
        kernel[1, 1](np.zeros(3))
