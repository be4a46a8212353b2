"""A built SPIR-V module with values for its specialisation constants."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from vocoder.common.folders import SHADERS

MODULES = SHADERS / "spirv"
_OP_NAME, _OP_FUNCTION, _OP_DECORATE, _SPEC_ID = 5, 54, 71, 1


@dataclass(frozen=True)
class Shader:
    module: str  # <kernel>.<variant>, as in the manifest
    constants: tuple[tuple[str, int], ...]  # by their names in the GLSL source
    subgroup: int = 0  # the size that it requires, if any

    @property
    def code(self) -> bytes:
        return _read(self.module)

    def constants_by_id(self) -> dict[int, int]:
        """Leaves out the constants that the module does not use."""
        ids = _constant_ids(self.module)
        return {ids[name]: value for name, value in self.constants if name in ids}


def sources_digest() -> str:
    """Changes whenever a shader does."""
    return (MODULES / "sources.sha256").read_text().strip()


@cache
def _read(module: str) -> bytes:
    return (MODULES / f"{module}.spv").read_bytes()


@cache
def _constant_ids(module: str) -> dict[str, int]:
    """Read from the module, so that the numbers stand in the GLSL source alone."""
    code = _read(module)
    words = np.frombuffer(code, "<u4").tolist()
    names, ids, at = {}, {"THREADS": 0}, 5  # the workgroup size stays, even where its name is dropped
    while (opcode := words[at] & 0xFFFF) != _OP_FUNCTION:
        end = at + (words[at] >> 16)
        if opcode == _OP_NAME:
            names[words[at + 1]] = code[4 * (at + 2) : 4 * end].rstrip(b"\0").decode()
        elif opcode == _OP_DECORATE and words[at + 2] == _SPEC_ID and words[at + 1] in names:
            ids[names[words[at + 1]]] = words[at + 3]
        at = end
    return ids
