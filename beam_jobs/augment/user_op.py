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

from beam_jobs.augment import user_arrays
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.user_code import hash_module, load_function
from readers.ops.clip import Clip
from readers.ops.op import BadResult, Op, Rng
from readers.ops.picture import Picture
from readers.ops.table import Table, read_op
from readers.validation import Invalid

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
    """The function's parameters that the build fills in: the clip's rate, and the targets."""

    @classmethod
    def read(cls, recipe: Recipe, name: str, table: Table, kind: str, key: str) -> Op:
        function = load_function(name, f"{key}.op", recipe)
        parameters = {k: v for k, v in table.items() if k != "p"}
        p = read_op(Op, name, {"p": table.get("p", 1)}, key).p
        op = cls(name=name, function=function, parameters=parameters, p=p)
        data, *offered = user_arrays.argument_names(kind, recipe)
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

    def fingerprint(self) -> str:
        """Of the module that is named, and of the one that defines the function, if another."""
        modules = self.name.partition(":")[0], getattr(self.function, "__module__", None)
        return ",".join(hash_module(name) for name in modules if name)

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
        with _seeded_globals(int(rng.integers(1 << 32))):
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
