"""A quick set of generated kernels. `generated/__main__.py` runs any number."""

import pytest
from generated import compare, nonsense

DIVIDES_IN_128_BITS = 8622  # Once LLVM has put one of its loops in closed form.
MEET_FAULTS_OF_PTXAS = [951, 1199, 4344, 4805, 5261, 6122, 7241, 8674, 9924]


@pytest.mark.parametrize("seed", [*range(24), DIVIDES_IN_128_BITS, *MEET_FAULTS_OF_PTXAS])
def test_a_kernel_agrees_with_the_reference(seed):
    assert compare.on_treadle(seed)


def test_the_reference_agrees_with_numba():
    pytest.importorskip("numba")
    assert compare.on_numba(0)


@pytest.mark.parametrize("seed", range(0, 1200, 100))
def test_wrong_kernels_are_refused_with_a_line(seed):
    assert nonsense.calls(seed) and nonsense.mutant(seed)
