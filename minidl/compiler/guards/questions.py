"""What traced code may not ask of the engine. `Watch` checks each of these calls as it starts.

Either a tensor without data would answer differently, or the effect would happen only once.
"""

from inspect import unwrap
from typing import Any

from minidl import engine
from minidl.compiler.unsure import Unsure
from minidl.core.features.random import Generator
from minidl.engine import Tensor, rules, state
from minidl.ops import shape


def _codes(owner: object, names: str, part: str = "fget") -> dict[int, str]:
    """The names of some functions or properties, by the ids of their code."""
    members = {name: getattr(owner, name) for name in names.split()}
    return {id(unwrap(getattr(x, part, x)).__code__): name for name, x in members.items()}


_VALUES = {
    **_codes(Tensor, "item numpy tolist __bool__ __int__ __float__ __index__ __array__ __repr__"),
    **_codes(Tensor, "__format__ __copy__ __deepcopy__ __getstate__"),
    **_codes(engine, "alias array_of snapshot start_on_memory_of"),
}
_HISTORY = _codes(Tensor, "grad grad_fn is_leaf")
_STREAM = _codes(Generator, "get_state set_state initial_seed")
# These reach the engine's code through its own wrappers, so it does not matter who calls them.
_LAYOUT = _codes(Tensor, "is_contiguous stride")
_CHANGE = _codes(Tensor, "register_hook retain_grad") | _codes(Tensor, "requires_grad", "fset")
_SQUEEZE = _codes(shape, "squeeze")

QUESTIONS = _VALUES | _HISTORY | _STREAM | _LAYOUT | _CHANGE | _SQUEEZE
ENGINE_MAY_ASK = _VALUES | _HISTORY | _STREAM


def check_question(code_id: int, given: dict[str, Any], started: int) -> None:
    """`given` are the call's arguments, and `started` is when the trace began."""
    if code_id in _STREAM:
        raise Unsure("it uses the state of a generator")
    x, name = given["x"] if "x" in given else given["self"], QUESTIONS[code_id]
    is_outer = not x.is_symbolic and engine.made_at(x) < started
    if code_id in _VALUES and (x.is_symbolic or is_outer):
        raise Unsure("it reads or copies the values of a tensor")
    if (code_id in _HISTORY or code_id in _LAYOUT) and x.is_symbolic:
        raise Unsure(f"it asks for {name} of a tensor that has no data yet")
    if code_id in _CHANGE and is_outer and given.get("wanted") != x.requires_grad:
        raise Unsure(f"it uses {name} on a tensor from outside")
    if code_id in _SQUEEZE:
        sizes = [x.shape[axis] for axis in rules.axes(given["axis"], x.ndim) if x.ndim]
        if not all(isinstance(size, int) for size in sizes):
            raise Unsure("it squeezes an axis whose size depends on the data")


def check_effects() -> None:
    """The engine logs how to undo each change. A graph repeats only those that are on the tape."""
    tape = state.tape
    if tape and tape.fixes_modes and len(state.undo or ()) > len(tape.updates):
        raise Unsure("it seeds a generator, or sets a tensor's .grad, .data or values")
