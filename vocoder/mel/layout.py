"""The orders that an input's axes can be declared in, and which axis of a mel holds the bands."""

from typing import Literal, get_args

from vocoder.errors import VocoderError

Layout = Literal["auto", "bands-first", "frames-first", "batch-first", "codebooks-first"]
_LAYOUTS = get_args(Layout)


def check_layout(layout: str) -> None:
    if layout not in _LAYOUTS:
        raise VocoderError(f"{layout!r} is not a layout. Use one of {', '.join(_LAYOUTS)}.")


def is_bands_first(shape: tuple[int, ...], bands: int, layout: Layout, name: str) -> bool:
    """True for [..., bands, frames] and False for [..., frames, bands]. Refuses any other shape."""
    check_layout(layout)
    if layout in ("batch-first", "codebooks-first"):
        raise VocoderError(
            f"{name}: the layout {layout} is for tokens. A mel is bands-first or frames-first."
        )
    if len(shape) < 2:
        raise VocoderError(
            f"{name}: its shape is {shape}, but a mel is [bands, frames]. "
            "Make one from audio with `vocoder mel`."
        )
    first = shape[-2] == bands and layout != "frames-first"
    last = shape[-1] == bands and layout != "bands-first"
    if first and last:
        raise VocoderError(
            f"{name}: its shape is {shape}, so either axis could hold the {bands} bands. "
            "Pass --layout bands-first or --layout frames-first."
        )
    if not (first or last):
        declared = "" if layout == "auto" else f" ({layout})"
        raise VocoderError(
            f"{name}: its shape is {shape}{declared}, but the model takes {bands} bands. "
            "Use the model that the mel was made for; `vocoder models` lists them."
        )
    return first


def require_frames(shape: tuple[int, ...], name: str) -> None:
    if 0 in shape:
        raise VocoderError(f"{name}: it is empty, with shape {shape}. A mel needs at least one frame.")
