"""A quick set of generated kernels. `generated/__main__.py` runs any number."""

import pytest
from generated import arrays, compare, nonsense
from generated.__main__ import across_back_ends

DIVIDES_IN_128_BITS = 8622  # Once LLVM has put one of its loops in closed form.
MEET_FAULTS_OF_PTXAS = [951, 1199, 4344, 4805, 5261, 6122, 7241, 8674, 9924]


@pytest.mark.parametrize("seed", range(24))
def test_a_kernel_agrees_with_the_reference(seed):
    assert compare.on_treadle(seed, variants=seed < 9)


@pytest.mark.parametrize("seed", [DIVIDES_IN_128_BITS, *MEET_FAULTS_OF_PTXAS])
def test_a_kernel_that_once_failed(seed):
    assert compare.on_treadle(seed, hazards=False, variants=False)


def test_a_kernel_in_which_llvm_makes_a_loop_with_two_entries():
    assert compare.on_treadle(2833, variants=False)


@pytest.mark.parametrize("seed", range(12))
def test_an_array_program_agrees_with_numpy(seed):
    assert arrays.on_treadle(seed)


def test_the_back_ends_give_the_same_bits():
    assert [word for word, _ in across_back_ends(range(24, 28), 1)] == ["pass"] * 4


def test_the_reference_agrees_with_numba():
    pytest.importorskip("numba")
    assert compare.on_numba(0)


@pytest.mark.parametrize("seed", range(0, 1200, 100))
def test_wrong_kernels_are_refused_with_a_line(seed):
    assert nonsense.calls(seed) and nonsense.mutant(seed)
