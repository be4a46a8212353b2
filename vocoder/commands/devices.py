"""`devices`: what there is to run on, and what `auto` picks."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from vocoder.commands import options
from vocoder.commands.console import print_json, print_table
from vocoder.errors import DeviceError

if TYPE_CHECKING:
    from vocoder.executors.vulkan.capabilities import Capabilities


def devices(json: options.Json = False) -> None:
    """List the devices, and the one that `auto` picks."""
    import numpy as np

    from vocoder.runtime.devices import choose, list_devices

    found: list[Capabilities] = []
    try:
        found = list_devices()
        index = choose("auto", found)
        auto, reason = f"vulkan:{index}", _why(found[index], found)
    except DeviceError as error:
        auto, reason = "cpu", str(error)
    rows: list[dict[str, Any]] = [{"device": f"vulkan:{i}", **asdict(gpu)} for i, gpu in enumerate(found)]
    rows.append({"device": "cpu", "name": "NumPy", "kind": "cpu", "driver": f"NumPy {np.__version__}"})
    override = os.environ.get("VOCODER_DEVICE") or None
    if json:
        print_json({"devices": rows, "auto": auto, "reason": reason, "VOCODER_DEVICE": override})
        return
    header = ["", "Device", "Name", "Kind", "Memory", "Matrices", "Driver"]
    print_table([header, *(_cells(row, auto) for row in rows)])
    print(f"\n* auto picks {auto}: {reason}.")
    if override:
        print(f"VOCODER_DEVICE makes {override} the default.")


def _why(best: "Capabilities", found: "list[Capabilities]") -> str:
    if sum(gpu.kind == best.kind for gpu in found) > 1:
        return f"no other {best.kind} GPU has more memory"
    return f"it is the only {best.kind} GPU" + ("" if best.kind == "discrete" else ", and none is discrete")


def _cells(row: dict[str, Any], auto: str) -> list[str]:
    memory = f"{row['memory'] / 2**30:.1f} GiB" if "memory" in row else "-"
    matrices = "{m}x{n}x{k}".format(**row["matrices"]) if row.get("matrices") else "-"
    mark = "*" if row["device"] == auto else ""
    return [mark, row["device"], row["name"], row["kind"], memory, matrices, row["driver"]]
