"""Extensions written in Rust and built as shared libraries."""

from __future__ import annotations

import os

from treadle import _registry


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Put in force the extensions of a plugin: a shared library, or a folder that holds one.

    A package calls this as it is imported, and names itself in the `treadle.extensions` entry
    point. The plugins that it requires are found the same way. Loading one again does nothing.
    It raises `ExtensionError` if the library is damaged, is too new or lacks what it requires.
    """
    _registry.load_plugins([path])
