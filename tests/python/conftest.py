"""Fixtures that several test files share."""

import textwrap

import pytest

from treadle._source import source_text


@pytest.fixture(params=["source", "bytecode"])
def define(request, tmp_path):
    """Defines `kernel(out, a, b)` from its body and globals, once for each front end."""

    def define(body, **namespace):
        text = "def kernel(out, a, b):\n" + textwrap.indent(textwrap.dedent(body), "    ")
        path = tmp_path / "kernel.py"
        if request.param == "source":
            path.write_text(text)
        exec(compile(text, str(path), "exec"), namespace)
        assert (source_text(namespace["kernel"]) is None) == (request.param == "bytecode")
        return namespace["kernel"]

    return define
