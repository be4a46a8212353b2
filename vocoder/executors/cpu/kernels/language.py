"""What the kernels need beyond Numba: a vector type, raw addresses, atomics and calls between kernels.

Numba's own vectoriser cannot hold sums in registers across a loop, so kernels name their vectors.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, TypeAlias, TypeVar, cast, get_type_hints

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, models, register_jitable, register_model

from vocoder.executors.cpu.target import IS_ARM, LANES

Vector: TypeAlias = Any  # LANES floats. A number converts to one, and + - * / work on them
Builder: TypeAlias = Any  # these two are LLVM's
Value: TypeAlias = Any
Emitter: TypeAlias = Callable[..., Any]
Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record")

I32, I64, F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()
FLOATS, WORDS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)
INT, VOID, VECTOR = types.int64, types.void, type("Vector", (types.Type,), {})("vocoder.Vector")
register_model(type(VECTOR))(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))
# No exceptions and no allocation, so no runtime. No arrays, so nothing for the rewriting passes to find.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_rewrites": True}

KERNELS: dict[str, Any] = {}  # by symbol, as Numba compiled them


def inlined(function: Function) -> Function:
    """A function that becomes part of each kernel that calls it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compiles a function of integers and records. Other kernels call it by name, which copies no code."""
    hints = get_type_hints(function)
    result, *arguments = (_numba_type(hint) for hint in (hints.pop("return"), *hints.values()))
    compiled = numba.cfunc(result(*arguments), **_OPTIONS)(function)
    KERNELS[symbol := f"vocoder_{function.__name__}"] = compiled
    binding.add_symbol(symbol, compiled.address)
    return cast(Function, types.ExternalFunction(symbol, result(*arguments)))


def _numba_type(hint: type) -> Any:
    if hint in (int, type(None)):
        return INT if hint is int else VOID
    return numba.from_dtype(np.dtype([(field.name, np.int64) for field in fields(hint)], align=True))


def instruction(result: Any, *arguments: Any, name: Any = None) -> Callable[[Emitter], Emitter]:
    """Lets kernels call `emit(builder, *values)`, which writes LLVM instructions, without its builder.

    `name` makes it what an operator does to vectors.
    """

    def define(emit: Emitter) -> Emitter:
        def signature(_: object, given: Sequence[Any], __: object) -> Any:
            return result(*arguments) if name is None or VECTOR in given else None

        def lower(context: Any, builder: Builder, _: object, values: Sequence[Value]) -> Value:
            value = emit(builder, *values)
            return context.get_dummy_value() if result is VOID else value

        key = name or emit
        typing = type("Typing", (templates.AbstractTemplate,), {"key": key, "generic": signature})
        templates.infer_global(key, types.Function(typing))
        lower_builtin(key, *arguments)(lower)
        return emit

    return define


def intrinsic(builder: Builder, name: str, result: Any, *values: Value) -> Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def pointer(builder: Builder, address: Value, kind: Any) -> Value:
    return builder.inttoptr(builder.shl(address, I64(2)), kind.as_pointer())


def spread(builder: Builder, number: Value) -> Value:
    first = builder.insert_element(FLOATS(None), number, I32(0))
    return builder.shuffle_vector(first, first, WORDS(None))


def record_at(kind: type[Record]) -> Callable[[int, int], Record]:
    """Makes the function from a table's address and an index to that record."""
    record = _numba_type(kind)

    def emit(builder: Builder, table: Value, index: Value) -> Value:
        return builder.gep(pointer(builder, table, ir.ArrayType(ir.IntType(8), record.size)), [index])

    return instruction(record, INT, INT)(emit)


def _number_to_vector(context: Any, builder: Builder, kind: Any, _: object, number: Value) -> Value:
    return spread(builder, context.cast(builder, number, kind, types.float32))


lower_cast(types.Number, VECTOR)(_number_to_vector)


def _define_operator(name: str, opcode: str) -> None:
    # The flag lets a product and a sum become one instruction.
    instruction(VECTOR, VECTOR, VECTOR, name=getattr(operator, name))(
        lambda builder, a, b: getattr(builder, opcode)(a, b, flags=["contract"])
    )


for _name, _opcode in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(_name, _opcode)


@instruction(VECTOR, VECTOR)
def vector(builder: Builder, x: Value) -> Value:
    return x


@instruction(VECTOR, INT)
def load(builder: Builder, address: Value) -> Value:
    return builder.load(pointer(builder, address, FLOATS), align=4)


@instruction(VOID, INT, VECTOR)
def store(builder: Builder, address: Value, x: Value) -> None:
    builder.store(x, pointer(builder, address, FLOATS), align=4)


@instruction(types.float32, INT)
def number_at(builder: Builder, address: Value) -> Value:
    return builder.load(pointer(builder, address, F32))


@instruction(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def if_less(builder: Builder, a: Value, b: Value, then: Value, otherwise: Value) -> Value:
    """In each lane. A NaN is not less than anything, and nothing is less than it."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _of_each_lane(name: str) -> Emitter:
    return instruction(VECTOR, VECTOR)(
        lambda builder, x: intrinsic(builder, f"{name}.v{LANES}f32", FLOATS, x)
    )


rounded, magnitude, square_root = map(_of_each_lane, ("rint", "fabs", "sqrt"))


@instruction(VECTOR, VECTOR)
def two_to_the(builder: Builder, whole: Value) -> Value:
    """From -127, which gives 0, to 128, which gives infinity. Adding 2^23 leaves an integer's bits."""
    bits = builder.bitcast(builder.fadd(whole, FLOATS([2.0**23 + 127] * LANES)), WORDS)
    return builder.bitcast(builder.shl(bits, WORDS([23] * LANES)), FLOATS)


@instruction(VECTOR, VECTOR)
def exponent(builder: Builder, x: Value) -> Value:
    biased = builder.lshr(builder.bitcast(x, WORDS), WORDS([23] * LANES))
    return builder.sitofp(builder.sub(biased, WORDS([127] * LANES)), FLOATS)


@instruction(VECTOR, VECTOR)
def total(builder: Builder, x: Value) -> Value:
    """The sum of the lanes, in every lane."""
    for bit in range(LANES.bit_length() - 1):
        x = builder.fadd(x, builder.shuffle_vector(x, x, WORDS([lane ^ 1 << bit for lane in range(LANES)])))
    return x


@instruction(INT, INT)
def read_counter(builder: Builder, address: Value) -> Value:
    return builder.load_atomic(pointer(builder, address, I64), "acquire", 8)


@instruction(types.boolean, INT, INT)
def advance_from(builder: Builder, address: Value, count: Value) -> Value:
    """Adds one to a counter if it still holds `count`, and says whether it did."""
    swap = builder.cmpxchg(pointer(builder, address, I64), count, builder.add(count, I64(1)), "monotonic")
    return builder.extract_value(swap, 1)


@instruction(VOID, INT)
def increment(builder: Builder, address: Value) -> None:
    builder.atomic_rmw("add", pointer(builder, address, I64), I64(1), "acq_rel")


@instruction(VOID)
def pause(builder: Builder) -> None:
    """Tells the core that this thread only waits."""
    intrinsic(
        builder, *(("aarch64.isb", ir.VoidType(), I32(15)) if IS_ARM else ("x86.sse2.pause", ir.VoidType()))
    )
