"""Imports a large library quickly, in a process that is started for it."""

import contextlib
import gc
import sys
from collections.abc import Container, Iterator
from typing import Any


@contextlib.contextmanager
def quick_imports(unused: Container[str]) -> Iterator[None]:
    """Within the block, the `unused` modules seem not to be installed."""

    class Hiding:
        def find_spec(self, name: str, path: Any, target: Any = None) -> None:
            if name in unused:
                raise ModuleNotFoundError(name=name)

    sys.meta_path.insert(0, hiding := Hiding())
    gc.disable()
    try:
        yield
    finally:
        sys.meta_path.remove(hiding)
        # The collector would touch every object, and each fork would get its own copy of the page.
        gc.freeze()
        gc.enable()
