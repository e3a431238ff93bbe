"""Runs a kernel's source in CPython, on NumPy's arrays and the numbers of `scalars`."""

import ast
import functools
import itertools
from types import SimpleNamespace

import numpy as np

from .hazards import GLOBALS, MAYBE
from .scalars import KINDS, Number, Unspecified, bool_, extreme, float64, int32, int64, item_kind

MOST_TURNS = 3000


def wrapped(value):
    """What a kernel sees of a host value."""
    if isinstance(value, np.ndarray):
        return Array(value)
    if isinstance(value, np.generic):
        return Number(KINDS[value.dtype], value.item())
    return Number(float64 if isinstance(value, float) else int64, value)


class Array:
    """A NumPy array whose elements and extents are typed numbers."""

    def __init__(self, data):
        self.data = data

    shape = property(lambda self: tuple(map(wrapped, self.data.shape)))
    size = property(lambda self: wrapped(self.data.size))
    ndim = property(lambda self: wrapped(self.data.ndim))
    T = property(lambda self: Array(self.data.T))

    def __getitem__(self, index):
        return wrapped(self.data[index])

    def __setitem__(self, index, value):
        is_array = isinstance(value, Array)
        self.data[index] = value.data.copy() if is_array else KINDS[self.data.dtype](value).value

    def __isub__(self, other):
        _subtract(self, other, self)
        return self

    def __iter__(self):
        return map(wrapped, self.data)

    def reshape(self, *shape):
        result = self.data.reshape(*shape)
        if result.size and not np.may_share_memory(result, self.data):
            raise ValueError("it needs a copy")
        return Array(result)

    def ravel(self):
        return self.reshape(-1)

    def view(self, kind):
        return Array(self.data.view(kind.dtype))

    def copy(self):
        return Array(self.data.copy())


class _Typed(ast.NodeTransformer):
    """Gives literals their types, and makes a barrier yield to the block's other threads."""

    def visit_FunctionDef(self, node):
        names = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
        for name in sorted(name for name in names if name.startswith(MAYBE)):
            node.body[:0] = ast.parse(f"{name} = {name.split('_')[1]}(0)").body
        return self.generic_visit(node)

    def visit_Constant(self, node):
        return _call("literal", node) if type(node.value) in (int, float) else node

    def visit_UnaryOp(self, node):
        self.generic_visit(node)
        return _call("truth", node) if isinstance(node.op, ast.Not) else node

    def visit_Call(self, node):
        is_barrier = getattr(node.func, "attr", None) == "syncthreads"
        return ast.Yield() if is_barrier else self.generic_visit(node)


def _call(name, argument):
    return ast.Call(ast.Name(name, ast.Load()), [argument], [])


def compiled(source):
    """The code that `run` takes."""
    tree = ast.fix_missing_locations(_Typed().visit(ast.parse(source)))
    return compile(tree, "<reference>", "exec")


def run(code, blocks, threads, arguments):
    """Launches `kernel`, changing the arrays among the arguments."""
    with np.errstate(all="ignore"):
        for block in range(blocks):
            shared, running = {}, []
            for thread in range(threads):
                names = _names(_cuda(blocks, threads, block, thread, shared))
                exec(code, names)
                running.append(names["kernel"](*map(wrapped, arguments)) or ())
            for _ in itertools.zip_longest(*running):
                pass


def _zeros(shape, kind):
    return Array(np.zeros(shape, kind.dtype))


def _subtract(a, b, out):
    out.data[...] = a.data - b.data


def _sqrt(x):
    return x.kind.wrap(np.sqrt(x.kind.dtype.type(x.value)))


def _cuda(blocks, threads, block, thread, shared):
    sites = itertools.count()
    places = {"threadIdx": thread, "blockIdx": block, "blockDim": threads, "gridDim": blocks}
    return SimpleNamespace(
        **{name: SimpleNamespace(x=int32.wrap(place)) for name, place in places.items()},
        grid=lambda _: wrapped(block * threads + thread),
        gridsize=lambda _: wrapped(blocks * threads),
        local=SimpleNamespace(array=_zeros),
        shared=SimpleNamespace(array=lambda *form: shared.setdefault(next(sites), _zeros(*form))),
    )


def _names(cuda):
    turns = itertools.count()

    def typed_range(*bounds):
        kind = item_kind(bound.kind for bound in bounds)
        for item in range(*map(kind, bounds)):
            if next(turns) > MOST_TURNS:
                raise Unspecified("too many turns")
            yield Number(kind, item)

    return {
        **{kind.name: kind for kind in KINDS.values()},
        **{name: wrapped(x) if type(x) is int else x for name, x in GLOBALS.items()},
        "cuda": cuda,
        "np": SimpleNamespace(zeros=_zeros, subtract=_subtract, sqrt=_sqrt),
        "device": lambda function: function,
        "literal": wrapped,
        "truth": bool_.wrap,
        "range": typed_range,
        "len": lambda array: array.shape[0],
        "min": functools.partial(extreme, min),
        "max": functools.partial(extreme, max),
    }
