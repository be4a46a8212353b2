"""`devices` and `models`: what there is to run on, and what there is to run."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from vocoder.commands import options
from vocoder.commands.console import fitting_widths, print_json, print_row, print_table, print_text
from vocoder.errors import DeviceError, UsageError

if TYPE_CHECKING:
    from vocoder.executors.vulkan.capabilities import Capabilities


def devices(json: options.Json = False) -> None:
    """List the devices, and the one that `auto` picks."""
    from vocoder.executors.cpu import target
    from vocoder.runtime.devices import choose, list_devices

    found: list[Capabilities] = []
    try:
        found = list_devices()
        index = choose("auto", found)
        auto, reason = f"vulkan:{index}", _why(found[index], found)
    except DeviceError as error:
        auto, reason = "cpu", str(error)
    rows: list[dict[str, Any]] = [{"device": f"vulkan:{i}", **asdict(gpu)} for i, gpu in enumerate(found)]
    rows.append({"device": "cpu", "name": target.NAME, "kind": "cpu", "driver": target.INSTRUCTIONS})
    override = os.environ.get("VOCODER_DEVICE") or None
    if json:
        print_json({"devices": rows, "auto": auto, "reason": reason, "VOCODER_DEVICE": override})
        return
    header = ["", "Device", "Name", "Kind", "Memory", "Matrices", "Driver"]
    print_table([header, *(_cells(row, auto) for row in rows)])
    print_text(f"\n* auto picks {auto}: {reason}.")
    if override:
        print(f"VOCODER_DEVICE makes {override} the default.")


def _why(best: "Capabilities", found: "list[Capabilities]") -> str:
    from vocoder.runtime.devices import must_beat_cpu, visible

    if len(visible(found)) < len(found):
        reason = "it is the best GPU that CUDA_VISIBLE_DEVICES leaves"
    elif sum(gpu.kind == best.kind and gpu.layered == best.layered for gpu in found) > 1:
        reason = f"no other {best.kind} GPU has more memory"
    else:
        reason = f"it is the only {best.kind} GPU" + (
            "" if best.kind == "discrete" else ", and none is discrete"
        )
    return reason + (". A model that runs faster on the CPU stays there" if must_beat_cpu(best) else "")


def _cells(row: dict[str, Any], auto: str) -> list[str]:
    memory = f"{row['memory'] / 2**30:.1f} GiB" if "memory" in row else "-"
    matrices = "{m}x{n}x{k}".format(**row["matrices"]) if row.get("matrices") else "-"
    mark = "*" if row["device"] == auto else ""
    return [mark, row["device"], row["name"], row["kind"], memory, matrices, row["driver"]]


if TYPE_CHECKING:
    from vocoder.architectures.architecture import Architecture
    from vocoder.loading.catalog import Entry

Name = Annotated[
    str | None, Argument(metavar="MODEL", help="Catalog name, Hugging Face id, folder or checkpoint.")
]


def models(
    model: Name = None, config: options.Config = None, changes: options.Set = None, json: options.Json = False
) -> None:
    """List the catalog, or show one model's layers and input."""
    from vocoder.loading.catalog import catalog
    from vocoder.loading.definition import catalog_architectures

    if model:
        source = options.model_source([model], config, changes)
        (print_json if json else _show_one)(_facts(model, source.describe(), source.entry))
    elif config or changes:
        raise UsageError(
            f"{'--config' if config else '--set'} describes one model. Name it: `vocoder models MODEL ...`."
        )
    else:
        listed = [_facts(name, built, catalog()[name]) for name, built in catalog_architectures().items()]
        (print_json if json else _show_catalog)(listed)


def _facts(name: str, architecture: "Architecture", entry: "Entry | None") -> dict[str, Any]:
    facts: dict[str, Any] = {"name": name, "family": architecture.family}
    if entry:
        source = "bundled" if entry.folder else entry.repo or entry.download_page
        facts |= {"megabytes": entry.megabytes, "licence": entry.licence, "source": source}
        facts["cached"] = entry.cached
    takes = architecture.takes
    facts |= {"sample_rate": takes.known_rate, "hop": takes.hop, "input": takes.describe()}
    return facts | {"architecture": architecture.summary()} | takes.facts()


def _show_one(facts: dict[str, Any]) -> None:
    rows: list[tuple[str, object]] = []
    for name, value in facts.items():
        if isinstance(value, dict):
            rows += [("", ""), (name, ""), *((f"  {field}", setting) for field, setting in value.items())]
        else:
            rows.append(
                (name, "unknown" if value is None else _yes_or_no(value) if name == "cached" else value)
            )
    print_table(rows)


def _show_catalog(listed: list[dict[str, Any]]) -> None:
    header = ["Name", "Hz", "Input", "MB", "Cached"]
    groups: dict[str, list[list[object]]] = {}
    for facts in listed:
        model = [facts[key] or "?" for key in ("name", "sample_rate", "input", "megabytes")]
        heading = f"{facts['family']} (licence: {facts['licence']})"
        groups.setdefault(heading, []).append([*model, _yes_or_no(facts["cached"])])
    widths = fitting_widths([header, *(row for rows in groups.values() for row in rows)])
    print_row(header, widths)
    for heading, rows in groups.items():
        print_text(f"\n{heading}")
        for row in rows:
            print_row(row, widths)


def _yes_or_no(value: bool) -> str:
    return "yes" if value else "no"
