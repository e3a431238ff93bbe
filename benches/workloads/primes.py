"""Integer division, where Python's 64 bits cost the most."""

import numpy as np

from treadle import cuda
from workloads import Launch, over


@cuda.jit
def mark_primes(start, out):
    i = cuda.grid(1)
    if i < out.size:
        n, divisor, is_prime = start + i, 2, True
        while divisor * divisor <= n:
            if n % divisor == 0:
                is_prime = False
                break
            divisor += 1
        out[i] = is_prime


def launch_mark_primes(make):
    n = make.size(1 << 20, 200)
    return Launch(*over(n, 256), (1000, make.zeros(n, np.uint8)), (n,), 0)
