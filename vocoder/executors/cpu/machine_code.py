"""The kernels as machine code: compiled once for this processor, then read from the cache without Numba."""

import ctypes
import os
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from vocoder.common.folders import read_cache, write_cache
from vocoder.executors.cpu import records, target

_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child would inherit the compiler's locks, and nobody to free them
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


class MachineCode:
    """Its functions take integers, and run without the GIL."""

    def __init__(self, code: bytes) -> None:
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.multiply = self._function("multiply", None, 11)
        self.run_tasks = self._function("run_tasks", ctypes.c_int64, 5)

    def _function(self, name: str, result: Any, arguments: int) -> Any:
        prototype = ctypes.CFUNCTYPE(result, *[ctypes.c_int64] * arguments)
        return prototype(self._engine.get_function_address(f"vocoder_{name}"))


def machine_code() -> MachineCode:
    with _LOCK:
        return _loaded()


@cache
def _loaded() -> MachineCode:
    here = Path(__file__).parent
    files = [*sorted(here.glob("kernels/*.py")), here / "records.py", here / "target.py", Path(__file__)]
    kinds = records.FUNCTIONS, records.OPERATORS, records.EDGES
    processor = binding.get_process_triple(), target.NAME, target.FEATURES
    key = repr((llvmlite.__version__, processor, kinds, [file.read_bytes() for file in files]))
    if not (code := read_cache(key)):
        write_cache(key, code := _compiled())
    return MachineCode(code)


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    processor = binding.Target.from_triple(binding.get_process_triple())
    return processor.create_target_machine(target.NAME, target.FEATURES, jit=True)


def _compiled() -> bytes:
    """Numba's own cache would import Numba at every start, which takes longer than most decodes."""
    from numba.core import config

    # A host may have switched Numba off, to debug its own code. Ours cannot run as Python.
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        import_module("vocoder.executors.cpu.kernels.tasks")
    finally:
        config.DISABLE_JIT = disabled
    from vocoder.executors.cpu.kernels.language import KERNELS

    machine = _machine()
    whole, *others = (
        binding.parse_assembly(kernel.inspect_llvm().replace(kernel.native_name, symbol))
        for symbol, kernel in KERNELS.items()
    )
    for module in others:
        whole.link_in(module)
    # Numba wraps each kernel in code that reports exceptions. None is ever raised, so this removes it.
    for function in whole.functions:
        if not function.is_declaration and function.name not in KERNELS:
            function.linkage = "internal"
    passes = binding.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(whole, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(whole))
