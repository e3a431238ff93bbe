"""Statements that a compiler is tempted to get wrong, for `Program` to mix in."""

from .expressions import Scalar, View
from .scalars import FLOATS

#: How many results of each sort a thread has.
RESULTS = 16
#: How many more float results follow those. Their products may fuse, so the reference can compute
#: them only for a kernel that has `fma=False`.
FUSED_RESULTS = 32
#: The reference gives a variable whose name is this and a kind the value 0 until it is assigned.
MAYBE = "maybe_"
GLOBALS = {"OFF": False, "LEVEL": 2, "WEIGHTS": [1.0, 2.0], "NAMES": {"a": 1}}

# Views of `{0}` that broadcast to the first of their group, for each rank.
OVERLAPS = {
    1: [
        ["{0}[:]", "{0}[::-1]", "{0}[len({0}) // 2 :][:1]", "{0}[-1:]"],
        ["{0}[1:]", "{0}[:-1]", "{0}[:0:-1]", "{0}[-2::-1]"],
        ["{0}[1:-1]", "{0}[2:]", "{0}[:-2]"],
        ["{0}[1::2]", "{0}[: len({0}) // 2]", "{0}[::-1][1::2]"],
    ],
    2: [
        ["{0}[:]", "{0}[::-1]", "{0}[::-1, ::-1]", "{0}[:, len({0}.T) // 2 :][:, :1]", "{0}[:1]"],
        ["{0}[1:, :-1]", "{0}[:-1, 1:]", "{0}[:-1, :0:-1]", "{0}[:0:-1, 1:]"],
        [f"{{0}}[: len({{0}}.T), : len({{0}})]{turn}" for turn in ("[:]", ".T", "[::-1].T")],
    ],
}
UNCOMPILABLE = [
    "out[0] = WEIGHTS[0] + NAMES['a']",
    "out[0] = never_defined",
    "print(f'{out[0]:>4}')",
    "out[0] = [item for item in out][0]",
    "out.no_such_method(1j)",
    "out = 'text'",
    "real[0.5] = {1: 2}",
]


class Hazards:
    """Overlapping operands, variables that only some paths assign, dead code and fused products."""

    def overlap(self):
        if not self.scope.arrays:
            return self.new_local()
        array = self.pick(*self.scope.arrays)
        group = self.pick(*OVERLAPS[array.rank])
        other = self.pick("p", "q") if array.text in ("p", "q") else array  # These may be one.
        target = group[0].format(array)
        a, b = (self.pick(*group).format(self.pick(array, other)) for _ in range(2))
        forms = [f"{target}[...] = {a}", f"{target}[...] -= {a}"]
        self.emit(self.pick(*forms, f"np.subtract({a}, {b}, {target})"))
        self.record(array)

    def conditional_variable(self, depth):
        """A scalar reads 0 where nothing has assigned it, and an array raises."""
        form, flag = self.any_form(), f"c{next(self.names)}"
        is_array = isinstance(form, tuple)
        name = f"a{next(self.names)}" if is_array else f"{MAYBE}{form.name}_{next(self.names)}"
        # The second operand keeps the condition from being a constant.
        self.emit(f"{flag} = {self.condition()} or len(out) == 0")
        with self.suite(self.pick(f"if {flag}:", f"for _ in range(2 if {flag} else 0):")):
            self.emit(f"{name} = {self.value(form)}")
            self.statements(self.pick(0, 1), depth)
        if not is_array:
            self.scope.scalars.append(Scalar(name, form))
            return self.record(Scalar(name, form))
        with self.suite(f"if {self.pick(flag, 'len(out) > 0', self.condition())}:"):
            self.record(View(name, *form))

    def dead_branch(self, depth):
        never = self.pick("OFF", "LEVEL > 3", "out.ndim == 2", f"OFF and {self.condition()}")
        with self.suite(f"{self.pick('if', 'if', 'while')} {never}:"):
            self.emit(self.pick(*UNCOMPILABLE))
        if self.chance(0.5):
            with self.suite("else:"):
                self.body(depth)

    def fused(self):
        """Float arithmetic whose products are used once, twice, or through a branch or a loop."""
        kind, name = self.pick(*FLOATS), f"w{next(self.names)}"
        place = f"real[{RESULTS + self.random.randrange(FUSED_RESULTS)}]"
        a, b, c = (self.inexact(kind, depth) for depth in (1, 1, 2))
        if self.chance(0.6):  # The difference is then the rounding error of whichever is fused.
            c = f"({b} * {a})"
        self.emit(f"{name} = {a} * {b}")
        detour = self.pick(None, None, "branch", "loop", "comparison")
        if detour == "branch":
            with self.suite(f"if {self.condition()}:"):
                self.emit(f"{name} = {b} * {c}")
        elif detour == "loop":
            with self.suite(f"for _ in range({self.small(0, 3)}):"):
                self.emit(f"{name} = {name} * {a} - {c}")
        elif detour == "comparison":
            with self.suite(f"if {name} > {c}:"):
                self.emit(f"{place} += {a}")
        self.emit(f"{place} += {self.pick(f'{name} - {c}', f'-{c} + {name}', f'{c} - {name}')}")

    def inexact(self, kind, depth):
        """A float expression of a kind, whose last bits depend on where it is rounded."""
        if not depth:
            value = self.converted(self.number(1, True), kind)
            return f"({value} {self.pick('*', '/', '+')} {kind.name}({self.random.random():.6f}))"
        a, b = self.inexact(kind, depth - 1), self.inexact(kind, self.random.randrange(depth))
        sums = [f"({a} {symbol} {b})" for symbol in "+-+-*/"]
        return self.pick(*sums, f"np.sqrt(abs({a}))", f"(-{a})")
