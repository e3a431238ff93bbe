"""The host's cost of a launch whose argument a Python extension boxes, beside a struct's."""

import statistics
import time

import numpy as np

from treadle import cuda, float32, int32, struct, typeof, types
from treadle.extending import Extension

LAUNCHES, ROUNDS = 500, 41

extension = Extension("boxing benchmark")


@struct
class Struct:
    value: float32
    count: int32


class Plain:
    """Its members are its attributes."""

    def __init__(self, value, count):
        self.value, self.count = value, count


class Unboxed(Plain):
    """Its members come from an `unbox` function."""


class Generic(Plain):
    """Its type depends on its value."""


class PairType(types.Type):
    def __init__(self, value):
        self.value = value
        super().__init__(f"Pair({value})")


class UnboxedType(PairType):
    pass


extension.model(PairType)(lambda ty: {"value": ty.value, "count": int32})
extension.members(PairType, "value", "count")
extension.typeof(Plain)(lambda pair: PairType(float32))
extension.typeof(Unboxed)(lambda pair: UnboxedType(float32))
extension.typeof(Generic)(lambda pair: PairType(typeof(pair.value)))
extension.unbox(UnboxedType)(lambda ty, pair, unboxing: (pair.value, pair.count))

CASES = {
    "struct": Struct,
    "boxed by attributes": Plain,
    "boxed by unbox()": Unboxed,
    "boxed, typed by value": Generic,
}


def product(pair, out):
    out[0] = pair.value * pair.count


def main():
    out = cuda.device_array(1, np.float32)
    cases = {name: (cuda.jit(product), cls(1.5, 2)) for name, cls in CASES.items()}
    for name, (kernel, pair) in cases.items():
        out[0] = 0
        kernel[1, 1](pair, out)
        assert out[0] == 3, f"{name} gave a wrong result"
    times = {name: [] for name in cases}
    for _ in range(ROUNDS):  # Rounds interleave the cases, so that drift favours none.
        for name, (kernel, pair) in cases.items():
            cuda.synchronize()
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                kernel[1, 1](pair, out)
            times[name].append((time.perf_counter() - start) / LAUNCHES * 1e6)
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    print(f"{cuda.get_current_device().name}: median of {ROUNDS} rounds of {LAUNCHES} launches")
    for name, median in medians.items():
        print(f"{name:22} {median:6.2f} µs  {median / medians['struct']:.2f}x the struct")


if __name__ == "__main__":
    main()
