from ._artifact import Artifact as Artifact
from ._compile import Compilation as Compilation
from ._compile import Configured as Configured
from ._compile import Dispatcher as Dispatcher
from ._compile import Function as Function
from ._compile import Overload as Overload
from ._compile import TypeHandle as TypeHandle
from ._compile import extensions_changed as extensions_changed
from ._compile import parse_signature as parse_signature
from ._compile import render_built as render_built
from ._compile import standard_extensions as standard_extensions
from ._compile import symbols_under as symbols_under
from ._extending import SCALARS as SCALARS
from ._extending import Answer as Answer
from ._extending import Builder as Builder
from ._extending import Call as Call
from ._extending import Operand as Operand
from ._extending import Query as Query
from ._extending import Register as Register
from ._extending import Registry as Registry
from ._extending import Value as Value
from ._extending import box_elements as box_elements
from ._host import Array as Array
from ._host import Device as Device
from ._host import Event as Event
from ._host import Lease as Lease
from ._host import Stream as Stream
from ._host import stream_handle as stream_handle

__version__: str

def command_line(arguments: list[str]) -> int: ...
def random_states(seed: int, start: int, count: int) -> bytes: ...
def struct_type(cls: type, /) -> TypeHandle | None: ...
def registered_options() -> list[str]: ...
def check_registered_options(options: object) -> None: ...

class Plugin:
    def __init__(self, path: str) -> None: ...
    @property
    def extensions(self) -> list[str]: ...
    @property
    def requirements(self) -> list[str]: ...

def install_plugins(plugins: list[Plugin]) -> None: ...
