"""Records the bytecode of programs.py, and what it does, for the Python that runs this script.

Run it with each supported version of CPython after changing programs.py or `treadle._bytecode`.
"""

import json
import runpy
import sys
from pathlib import Path
from types import FunctionType

HERE = Path(__file__).parent
decode = runpy.run_path(str(HERE / "../../../python/treadle/_bytecode.py"))["decode"]
events = []


def show(value):
    if isinstance(value, slice):
        return show((value.start, value.stop, value.step))
    if isinstance(value, tuple | list):
        return f"({' '.join(map(show, value))})"
    return "..." if value is ... else "sink" if isinstance(value, Sink) else str(value)


def trace(value):
    events.append(show(value))
    return value


class Sink:
    def __getitem__(self, index):
        return 1

    def __setitem__(self, index, value):
        trace((index, value))

    __getattr__ = __getitem__
    __setattr__ = __setitem__


class Manager:
    def __init__(self, value):
        self.value = value

    def __enter__(self):
        trace(("__enter__", self.value))
        return self.value

    def __exit__(self, *exception):
        trace(("__exit__", self.value, *exception))


def load(debug):
    namespace = {}
    text = (HERE / "programs.py").read_text()
    exec(compile(text, "programs.py", "exec", optimize=0 if debug else 1), namespace)
    functions = {name: f for name, f in namespace.items() if isinstance(f, FunctionType)}
    namespace.update(trace=trace, sink=Sink(), manager=Manager)
    return functions


def outcome(function, a, b):
    events.clear()
    try:
        trace(function(a, b))
    except (AssertionError, ValueError) as error:
        trace((type(error).__name__, *error.args))
    return " ".join(events)


def write(name, entries):
    compact = json.JSONEncoder(separators=(",", ":"), default=lambda _: {})
    lines = ",\n".join(f'"{key}":{compact.encode(value)}' for key, value in entries.items())
    (HERE / name).write_text(f"{{\n{lines}\n}}\n")


checked, unchecked = load(debug=True), load(debug=False)
write(f"3.{sys.version_info.minor}.json", {k: decode(f.__code__) for k, f in checked.items()})
write(
    "outcomes.json",
    {
        name: [
            [a, b, outcome(checked[name], a, b), outcome(unchecked[name], a, b)]
            for a in range(5)
            for b in range(4)
        ]
        for name in checked
    },
)
