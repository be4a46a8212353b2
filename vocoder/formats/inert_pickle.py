"""Evaluates a pickle as data: nothing is imported, and only the caller's own functions are called.

`pickle.Unpickler` with a strict `find_class` is not enough. It allocates whatever a memo index or a length
asks for, hashes tuples nested to any depth, and lets BUILD alter the objects that it is given.
"""

import io
import pickletools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from vocoder.formats.reading import BadFile

MAX_OPCODES = 2_000_000  # a tensor takes about 35

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "LONG4", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINSTRING", "SHORT_BINSTRING"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}


@dataclass(frozen=True)
class Placeholder:
    """Stands for a class or function that the pickle names, and for any object made from it."""

    name: str


def unpickle(
    stream: io.BytesIO, functions: Mapping[str, Callable[..., object]], persistent: Callable[[Any], object]
) -> Any:
    """The next pickle in `stream`. Calls of `functions`, by dotted name, are the only ones made."""
    stack: list[Any] = []
    outer: list[list[Any]] = []  # the stacks that each open MARK has put aside
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in islice(pickletools.genops(stream), MAX_OPCODES):
        match opcode.name:
            case "BINPUT" | "LONG_BINPUT":
                memo[argument] = stack[-1]
            case name if name in _LITERALS:
                stack.append(argument)
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MEMOIZE":
                memo[len(memo)] = stack[-1]
            case "MARK":
                outer.append(stack)
                stack = []
            case "TUPLE" | "FROZENSET":
                items, stack = stack, outer.pop()
                stack.append(tuple(items))
            case name if name in _TUPLE_SIZES:
                stack.append(tuple(reversed([stack.pop() for _ in range(_TUPLE_SIZES[name])])))
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case "REDUCE" | "NEWOBJ":
                arguments, callee = stack.pop(), stack.pop()
                function = functions.get(callee.name)
                stack.append(function(*arguments[:8]) if function else callee)
            case "BINPERSID":
                stack.append(persistent(stack.pop()))
            case "EMPTY_DICT":
                stack.append({})
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "SETITEM":
                value, key = stack.pop(), stack.pop()
                _set_items(stack[-1], [key, value])
            case "SETITEMS":
                items, stack = stack, outer.pop()
                _set_items(stack[-1], items)
            case "APPEND":
                value = stack.pop()
                _append(stack[-1], [value])
            case "APPENDS" | "ADDITEMS":
                items, stack = stack, outer.pop()
                _append(stack[-1], items)
            case "GLOBAL":
                stack.append(Placeholder(str(argument).replace(" ", ".")))
            case "STACK_GLOBAL":
                attribute, module = stack.pop(), stack.pop()
                stack.append(Placeholder(".".join((module[:100], attribute[:100]))))
            case "BUILD" | "POP":
                stack.pop()
            case "NEWOBJ_EX":
                del stack[-2:]
            case "POP_MARK":
                stack = outer.pop()
            case "PROTO" | "FRAME":
                pass
            case "STOP":
                return stack.pop()
            case name:
                raise ValueError(f"unsupported pickle opcode {name}")
    raise BadFile(f"its index has more than {MAX_OPCODES:,} steps. Save the generator's state_dict alone.")


def _set_items(target: object, items: list[Any]) -> None:
    if isinstance(target, dict):
        for key, value in zip(items[::2], items[1::2], strict=True):
            # Other keys name nothing that we read, and can be built to hash slowly or to collide.
            if isinstance(key, str) or (isinstance(key, int) and key.bit_length() <= 32):
                target[key] = value


def _append(target: object, items: list[Any]) -> None:
    if isinstance(target, list):
        target.extend(items)
