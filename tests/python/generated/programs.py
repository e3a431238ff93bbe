"""Random kernels with their device functions, and random arguments for them.

Each thread writes only its own rows of the arguments, so a kernel has one right result.
"""

import contextlib
import itertools
from random import Random

import numpy as np

from .expressions import EDGES, FLOAT_LITERALS, Expressions, Function, Scalar, Scope, View
from .hazards import FUSED_RESULTS, RESULTS, Hazards
from .scalars import FLOATS, INTEGERS, Kind, int32, int64, item_kind, result_kind, uint32

#: The length of a thread's row of `first` and `second`.
ROW = 8
PARAMETERS = "integers, floats, first, second, matrices, bounds, m, n, k, x"

PRELUDE = """\
@device
def digest(array, total):
    if array.ndim == 1:
        for item in array:
            total = total + total + item
    else:
        for i in range(array.shape[0]):
            for j in range(array.shape[1]):
                total = total + total + array[i, j]
    return total + array.shape[0]
"""


class Program(Expressions, Hazards):
    """The module that a seed stands for. Its `source` defines `kernel`.

    Without `hazards` a seed keeps its kernel for good, so that a test can pin one.
    """

    def __init__(self, seed, portable=False, hazards=True):
        super().__init__(Random(seed), portable)
        self.has_hazards = hazards and not portable
        self.lines, self.indent = [PRELUDE], 0
        self.names, self.results = itertools.count(), itertools.cycle(range(RESULTS))
        self.elements = [self.pick(*INTEGERS, int32, int64), self.pick(*INTEGERS, *FLOATS * 3)]
        self.parameters = [int64, self.pick(int64, int32), self.pick(*INTEGERS), self.pick(*FLOATS)]
        self.bounds = self.pick(int32, int64)
        self.blocks, self.threads = (1, 1) if portable else self.pick((1, 1), (1, 3), (2, 2))
        self.layout = self.pick("C", "F", "strided")
        self.makes_arrays = self.chance(0.5)
        self.functions, self.current = [], None
        for _ in range(self.pick(0, 0, 1, 2)):
            self.device_function()
        self.kernel()
        self.source = "\n".join(self.lines) + "\n"

    def emit(self, line):
        self.lines.append("    " * self.indent + line)

    @contextlib.contextmanager
    def suite(self, header, in_loop=False):
        self.emit(header)
        outer, self.scope = self.scope, self.scope.inner(in_loop)
        self.indent += 1
        yield
        self.indent -= 1
        self.scope = outer

    def declare(self, form, fixed=False):
        """A new variable of a kind, or of a kind and a rank."""
        if isinstance(form, Kind):
            variable = Scalar(f"v{next(self.names)}", form)
            self.scope.scalars.append(variable)
        else:
            variable = View(f"a{next(self.names)}", *form, fixed)
            self.scope.arrays.append(variable)
        if not fixed:
            self.scope.variables.append(variable)
        return variable

    def define(self, form, value, fixed=False):
        variable = self.declare(form, fixed)
        self.emit(f"{variable} = {value}")
        return variable

    def value(self, form):
        """An expression of a kind, or an array of a kind and a rank, which may be made here."""
        if isinstance(form, Kind):
            return self.of_kind(form)
        views = [*self.scope.arrays, *map(self.view, self.scope.arrays)]
        fitting = [view for view in views if (view.kind, view.rank) == form]
        return self.pick(*fitting) if fitting and self.chance(0.6) else self.local_array(form)

    def any_form(self):
        if self.makes_arrays and self.chance(0.5):
            return self.pick(*self.elements), self.pick(1, 1, 2)
        return self.pick(int64, int64, int32, uint32, *self.elements)

    def device_function(self):
        forms = [
            [self.any_form() for _ in range(self.pick(*counts))] for counts in ((2, 3), (1, 2))
        ]
        self.current, self.scope = Function(f"f{len(self.functions)}", *forms), Scope()
        names = ", ".join(str(self.declare(form)) for form in self.current.parameters)
        self.emit("@device")
        with self.suite(f"def {self.current.name}(out, real, {names}):"):
            self.statements(2, depth=1)
            self.leave()
        self.functions.append(self.current)

    def kernel(self):
        self.current = None
        self.scope = Scope(list(map(Scalar, "mnkx", self.parameters)))
        with self.suite(f"def kernel({PARAMETERS}):"):
            self.emit(f"t = {0 if self.portable else 'cuda.grid(1)'}")
            self.emit("out, real = integers[t], floats[t]")
            self.emit("p, q, matrix = first[t], second[t], matrices[t]")
            self.scope.arrays += [View(name, self.elements[0], 1, True) for name in "pq"]
            self.scope.arrays.append(View("matrix", self.elements[1], 2, True))
            self.new_scalar()
            if self.makes_arrays and self.chance(0.3) and not self.portable:
                self.exchange()
            self.statements(self.random.randint(3, 5), depth=2)

    def statements(self, count, depth):
        """Some statements, and then those that record the variables that they defined."""
        known = len(self.scope.variables)
        simple = [self.new_scalar, self.assign, self.assign, self.record, self.call, self.unpack]
        compound = [self.branch, self.guard, self.guard, self.counted_loop, self.while_loop]
        compound += [self.indexing_loop]
        if self.makes_arrays:
            simple += [self.new_view, self.store, self.copy] * 2 + [self.new_local]
            compound += [self.rotation] * 2
        if self.has_hazards:
            simple += [self.fused] * 2 + [self.overlap] * (3 if self.makes_arrays else 0)
            compound += [self.conditional_variable, self.dead_branch]
        for _ in range(count):
            if depth and self.chance(0.45):
                self.pick(*compound)(depth - 1)
            else:
                self.pick(*simple)()
        for variable in self.scope.variables[known:]:
            self.record(variable)

    def body(self, depth):
        self.statements(self.pick(1, 2, 2, 3), depth)

    def record(self, value=None):
        value = value or self.number(3, self.chance(0.3))
        place = f"{'real' if value.kind.is_float else 'out'}[{next(self.results)}]"
        if isinstance(value, View):
            self.emit(f"{place} = digest({value}, {place})")
        else:
            self.emit(f"{place} += {value}")

    def new_scalar(self):
        value = self.operand(2, self.chance(0.3))
        self.define(value.kind, value)

    def new_view(self):
        if not self.scope.arrays:
            return self.new_local()
        view = self.view(self.pick(*self.scope.arrays))
        self.define((view.kind, view.rank), f"{view}.copy()" if self.chance(0.15) else view)

    def new_local(self):
        form = self.pick(*self.elements), self.pick(1, 1, 2)
        self.define(form, self.local_array(form))

    def local_array(self, form):
        kind, rank = form
        shape = ", ".join(self.small(1, 5) for _ in range(rank))
        zeroed, first = self.portable or self.chance(0.3), self.of_kind(kind, 1)
        make = "np.zeros" if zeroed else "cuda.local.array"
        array = self.define(form, f"{make}(({shape}), {kind.name})", fixed=True)
        self.emit(f"{array}[{'-1' if zeroed else ':'}] = {first}")
        return array

    def assign(self):
        if not self.scope.variables:
            return self.new_scalar()
        target = self.pick(*self.scope.variables)
        if isinstance(target, View):
            return self.emit(f"{target} = {self.value((target.kind, target.rank))}")
        symbol, step = self.pick("+", "-"), self.operand(0, False)
        if self.chance(0.5) and result_kind(symbol, target.kind, step.kind) is target.kind:
            return self.emit(f"{target} {symbol}= {step}")
        self.emit(f"{target} = {self.of_kind(target.kind)}")

    def unpack(self):
        a, b, position = self.of_kind(int64), self.of_kind(int64, 1), self.small(0, 1)
        pair = f"t{next(self.names)}"
        self.emit(f"{pair} = {a}, {b}")
        self.emit(f"{self.declare(int64)}, {self.declare(int64)} = {pair}[{position}], {pair}[-1]")

    def store(self):
        if not self.scope.arrays:
            return self.new_local()
        array = self.pick(*self.scope.arrays)
        value = self.of_kind(array.kind)
        if self.chance(0.25):
            return self.emit(f"{array}[{self.slice()}] = {value}")
        index = self.converted(self.number(1), int64)
        guard = f"-len({array}) <= {index} < len({array})"
        if self.chance(0.7):
            guard, index = f"{array}.size > 0", self.index(array)
        with self.suite(f"if {guard}:"):
            self.emit(f"{array}[{index}] = {value}")

    def copy(self):
        """Assigns a view from itself, shifted along each axis."""
        if not self.scope.arrays:
            return self.new_local()
        array = self.pick(*self.scope.arrays)
        shifts = ("1:", ":-1"), (":-2", "2:"), (":", ":"), (":0:-1", "-2::-1")
        to, source = zip(*(self.pick(*shifts) for _ in range(array.rank)), strict=True)
        self.emit(f"{array}[{', '.join(to)}] = {array}[{', '.join(source)}]")

    def call(self):
        if not self.functions:
            return self.assign()
        function = self.pick(*self.functions)
        arguments = ", ".join([str(self.value(form)) for form in function.parameters])
        targets = ", ".join(str(self.declare(form)) for form in function.results)
        self.emit(f"{targets} = {function.name}(out, real, {arguments})")

    def leave(self):
        forms = self.current.results if self.current else []
        self.emit(f"return {', '.join([str(self.value(form)) for form in forms])}")

    def branch(self, depth):
        with self.suite(f"if {self.condition()}:"):
            self.body(depth)
            if self.scope.in_loop and self.chance(0.6):
                self.emit(self.pick("break", "continue"))
            elif self.chance(0.15):
                self.leave()
        if self.chance(0.4):
            with self.suite(self.pick("else:", f"elif {self.condition()}:")):
                self.body(depth)

    def guard(self, depth):
        """Computes with a value whose range a test has just narrowed, often to near 32 bits."""
        kind = self.pick(int64, int64, *INTEGERS)
        value = self.define(kind, self.converted(self.leaf(floats=False), kind), fixed=True)
        low = self.pick(0, 0, 1, -1, -128, -(2**31), -(2**31) - 1)
        high = self.pick(9, 31, 32, 2**16, 2**31 - 1, 2**31, 2**32 - 1, 2**32)
        tests = f"{low} <= {value} <= {high}", f"({value} > {low}) & ({value} < {high})"
        with self.suite(f"if {self.pick(*tests, f'uint64({value}) <= uint64({high})')}:"):
            known, self.scope.scalars = self.scope.scalars, [value]
            for _ in range(3):
                self.record(self.binary(1, floats=False))
            self.scope.scalars = known
            self.statements(1, depth)

    def counted_loop(self, depth):
        kind = self.pick(int64, int64, int64, int32, *[uint32] * (not self.portable))
        start, step = self.of_kind(kind, 1), self.pick(1, 1, 2, 3, 2**30)
        if not kind.is_unsigned and self.chance(0.4):
            step = -step
        stop = f"{kind.name}({start} + {self.small(0, 4)} * {step} + {self.pick(-1, 0, 1)})"
        if self.chance(0.3):
            step = f"{step} * {self.small(1, 2)}"
        bounds = f"{start}, {stop}, {kind.name}({step})"
        if self.chance(0.4):
            bounds, kind = self.pick(self.small(-1, 4), f"{self.small(-3, 2)}, 3"), int64
        counter = Scalar(f"i{next(self.names)}", item_kind([kind]))
        with self.suite(f"for {counter} in range({bounds}):", in_loop=True):
            self.scope.scalars.append(counter)
            self.record(self.number(2))
            self.body(depth)

    def while_loop(self, depth):
        counter = self.define(int64, self.small(-2, 1), fixed=True)
        also = self.pick("", f" and {self.condition()}")
        with self.suite(f"while {counter} < {self.small(2, 5)}{also}:", in_loop=True):
            self.emit(f"{counter} += {self.small(1, 2)}")
            self.body(depth)

    def indexing_loop(self, _):
        """A short loop whose indices may be negative, between bounds that are loaded."""
        if self.current:
            return self.counted_loop(0)
        total, counter = self.define(int64, 0), f"i{next(self.names)}"
        low, high = self.random.sample(range(4), 2)
        bounds = f"bounds[{low}], bounds[{high}]{self.pick('', '', ', 2', ', -1')}"
        with self.suite(f"for {counter} in range({bounds}):"):
            index = self.pick(counter, f"{counter} + bounds[{self.pick(0, 3)}]", f"2 * {counter}")
            self.emit(f"{total} += int64(p[{index}]) * {counter}")
            if self.chance(0.5):
                self.emit(f"q[{counter}] = {self.converted(total, self.elements[0])}")

    def rotation(self, depth):
        """A loop whose arrays outlive the turn that made them."""
        form = self.pick(*self.elements), self.pick(1, 1, 2)
        kept = [self.define(form, self.value(form)) for _ in range(self.pick(1, 2))]
        counter = Scalar(f"i{next(self.names)}", int64)
        with self.suite(f"for {counter} in range({self.small(2, 5)}):", in_loop=True):
            self.scope.scalars.append(counter)
            new = self.local_array(form)
            self.emit(f"{new}[0] = {self.converted(counter, form[0])}")
            self.statements(1, depth)
            self.record(kept[-1])
            moved = [self.pick(new, f"{new}[::-1]"), *kept[:-1]]
            with self.suite(f"if {self.pick('True', self.condition())}:"):
                self.emit(f"{', '.join(map(str, kept))} = {', '.join(map(str, moved))}")

    def exchange(self):
        """Passes values between the threads of a block, in shared arrays sized by the launch."""
        for kind in self.elements:
            name = f"s{next(self.names)}"
            length = self.pick("3", "m % 4 + 1", "len(p) // 2", "(2 if n > 0 else 5)")
            self.emit(f"{name} = cuda.shared.array((cuda.blockDim.x, {length}), {kind.name})")
            self.emit(f"{name}[cuda.threadIdx.x] = {self.of_kind(kind)}")
            self.emit("cuda.syncthreads()")
            self.record(View(name, kind, 2))
            self.emit("cuda.syncthreads()")
            self.define((kind, 1), f"{name}[cuda.threadIdx.x - 1]")

    def arguments(self, launch):
        """The arguments of one launch, the same each time that they are asked for."""
        random, rows = Random(f"{self.source}{launch}"), self.blocks * self.threads

        def number(kind, odd=0.25):
            if random.random() > odd:
                return kind.wrap(random.randint(0, 9)).value
            specials = [*FLOAT_LITERALS, np.inf, np.nan] if kind.is_float else EDGES
            return kind.wrap(random.choice([*specials, *range(-9, 0)])).value

        def array(kind, *shape):
            items = [number(kind, odd=0.15) for _ in range(np.prod(shape))]
            return np.array(items, kind.dtype).reshape(shape)

        first, second = (array(self.elements[0], rows, ROW) for _ in range(2))
        matrices = array(self.elements[1], rows, 4, 3)
        if self.layout == "F":
            matrices = np.asfortranarray(matrices)
        elif self.layout == "strided":
            wide = array(self.elements[0], rows, ROW + 1)
            first, second, matrices = wide[:, 1:], wide[:, :-1], matrices[:, ::-1]
        if launch and random.random() < 0.3:
            second = first
        bounds = np.array([random.randint(-3 * launch, 3) for _ in range(4)], self.bounds.dtype)
        scalars = [kind.dtype.type(number(kind, 0.1 + launch / 2)) for kind in self.parameters]
        results = np.zeros((rows, RESULTS), np.int64), np.zeros((rows, RESULTS + FUSED_RESULTS))
        return [*results, first, second, matrices, bounds, *scalars]
