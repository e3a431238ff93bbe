"""Formulas agree with NumPy, and their errors point into their own text."""

import numpy as np
import pytest
from einsum import Einsum

from treadle.errors import TypingError

RANDOM = np.random.default_rng(0)
W, X, BIAS = RANDOM.normal(size=(5, 7)), RANDOM.normal(size=(3, 7)), RANDOM.normal(size=5)


@pytest.mark.parametrize(
    ("formula", "operands", "expected"),
    [
        (
            "y[n, i] = tanh(sum(w[i, k] * x[n, k]) + bias[i])",
            {"w": W, "x": X, "bias": BIAS},
            np.tanh(X @ W.T + BIAS),
        ),
        ("y[j, i] = max(a * w[i, j], 0) - i", {"w": W, "a": 2}, np.maximum(2 * W.T, 0) - range(5)),
        (
            "y[i, j] = exp(w[i, j]) / sum(exp(w[i, k]))",
            {"w": W},
            np.exp(W) / np.exp(W).sum(1)[:, None],
        ),
        ("y[n] = sum(b[i] * sum(w[i, k] * x[n, k]))", {"w": W, "x": X, "b": BIAS}, X @ W.T @ BIAS),
        ("y[n] = sum(w[i, k] * -x[n, k])", {"w": W, "x": X}, np.einsum("ik,nk->n", W, -X)),
    ],
)
def test_a_formula_is_one_kernel(formula, operands, expected):
    y = np.zeros(expected.shape)
    Einsum(formula)(y=y, **operands)
    np.testing.assert_allclose(y, expected)


def test_a_type_error_points_into_the_formula():
    with pytest.raises(TypingError) as raised:
        Einsum("y[i] = (1 +\n  é * tanh(z[i]))", "layer.txt")(y=BIAS, z=BIAS * 1j, é=2)
    assert (raised.value.filename, raised.value.lineno) == ("layer.txt", 2)
    assert "2 |   é * tanh(z[i]))\n  |       ^^^^^^^^^^\n" in str(raised.value)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y[i] = w[i, k]", "k is neither an index of the output nor in a sum"),
        ("y[i] = x[i + 1]", "indexed by names"),
        ("y[i, j] = y[j, i]", "other threads write"),
        ("y = 1", "one assignment"),
    ],
)
def test_a_bad_formula_is_refused(formula, message):
    with pytest.raises(SyntaxError, match=message):
        Einsum(formula)


def test_extents_must_agree():
    with pytest.raises(ValueError, match="i runs to 5, but to 3 in x"):
        Einsum("y[i] = sum(x[i, k])")(y=np.zeros(5), x=X)
