"""The user's own operation, `op = "module:function"`."""

import contextlib
import copy
import inspect
import random
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..validation import Invalid
from . import user_arrays
from .clip import Clip
from .op import BadResult, Op, Rng, Settings
from .picture import Picture
from .table import Table, read_op

_EXCHANGES: dict[type, tuple[Callable[..., Any], Callable[..., Any]]] = {
    Clip: (user_arrays.of_clip, user_arrays.to_clip),
    Picture: (user_arrays.of_picture, user_arrays.to_picture),
}
_global_generators = threading.Lock()


class UserOp(Op):
    name: str
    function: Callable[..., Any]
    parameters: Table
    takes: tuple[str, ...] = ()
    """The function's parameters that are filled in: the clip's rate, and the targets."""
    seeds_globals: bool = False
    """Only in a build. In a trainer, other threads draw from those generators at the same time."""

    @classmethod
    def read(
        cls,
        function: Callable[..., Any],
        settings: Settings,
        name: str,
        table: Table,
        kind: str,
        key: str,
    ) -> "UserOp":
        parameters = {k: v for k, v in table.items() if k != "p"}
        p = read_op(Op, name, {"p": table.get("p", 1)}, key).p
        op = cls(name=name, function=function, parameters=parameters, p=p)
        data, *offered = user_arrays.argument_names(kind, settings)
        if clashes := parameters.keys() & offered:
            raise Invalid(f"{key}.{min(clashes)} is filled in by the build. Remove it.")
        try:
            signature = inspect.signature(function)
        except ValueError:  # Written in C: the first call will tell.
            return op
        takes = tuple(name for name in offered if name in signature.parameters)
        try:
            signature.bind(None, None, **parameters, **dict.fromkeys(takes))
        except TypeError as error:
            arguments = ", ".join([data, "rng", *(f"{k}=..." for k in parameters)])
            raise Invalid(
                f"{key}: {name} cannot be called with ({arguments}): {error}. "
                "Change its parameters, or those in the recipe."
            ) from None
        return replace(op, takes=takes)

    def __call__(self, example: Any, rng: Rng) -> Clip | Picture:
        offer, take_back = _EXCHANGES[type(example)]
        data, offered = offer(example)
        # The function gets copies, so it may write to them: the original has more copies to give.
        given = copy.deepcopy({name: offered[name] for name in self.takes})
        result = self._call(data.copy(), rng, given)
        if isinstance(result, tuple) and len(result) == 2:
            result, changed = result
            given |= changed if isinstance(changed, Mapping) else {"mask": changed}
        if unknown := given.keys() - offered.keys():
            raise BadResult(
                f"it returned {min(unknown)!r}, and what may come back is {', '.join(offered)}"
            )
        return take_back(example, result, offered | given)

    def locate(self, error: BaseException) -> str:
        """Words for the line of the user's module that raised `error`, as no traceback is shown."""
        file = getattr(inspect.getmodule(self.function), "__file__", None)
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        return f" at {file}, line {lines[-1]}" if lines else ""

    def _call(self, data: np.ndarray, rng: Rng, given: dict[str, Any]) -> Any:
        seed = int(rng.integers(1 << 32))
        with _seeded_globals(seed) if self.seeds_globals else contextlib.nullcontext():
            # A function that shuffles a list from the recipe must not change its next call.
            return self.function(data, rng, **copy.deepcopy(self.parameters), **given)


@contextlib.contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """Other libraries' operations draw from the global generators, and must repeat too."""
    with _global_generators:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
