"""Stands in for a live PyTorch module, and takes its decoder over."""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import torch

from vocoder.adapters.pytorch_decoder import Decoder, Variant, find_decoder
from vocoder.errors import DeviceError
from vocoder.executors.executor import PrecisionRequest
from vocoder.model import Vocoder
from vocoder.runtime import devices

Module = TypeVar("Module")
_DRIVER_ADVICE = (
    "Install its Vulkan driver and loader (libvulkan1). In a container, also set "
    'NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics. Or pass device="cpu" to decode on the CPU.'
)


def accelerate(module: Module, *, device: str | None = None, precision: PrecisionRequest = "auto") -> Module:
    """A module that is called as this one is and shares its weights, but decodes with `vocoder`.

    `module` is a decoder, or holds exactly one. Raises unless both give the same audio on a probe.
    """
    original: Any = getattr(module, "_orig_mod", module)  # out of torch.compile's wrapper
    original = getattr(original, "_accelerated_from", original)
    path, decoder = find_decoder(original)
    runner = _Runner(decoder, device, precision)
    runner.vocoder(Variant())

    @wraps(getattr(type(decoder.module), decoder.method))
    def decode(self: Any, *arguments: Any, **named: Any) -> Any:
        return runner.call(self.training, arguments, named)

    members: dict[str, Any] = {decoder.method: decode, "_load_from_state_dict": runner.loading}
    result = None
    for depth in range(len(path), -1, -1):  # from the decoder out to the module that was passed
        part = original.get_submodule(".".join(path[:depth]))
        members["_accelerated_from"] = staticmethod(part)
        if not hasattr(part, "vocoder"):
            members["vocoder"] = property(lambda _: runner.vocoder(Variant()))
        members["__reduce_ex__"] = lambda self, _, part=part: (
            _again,
            (part, device, precision, self.training),
        )
        inner, result, members = result, _twin(part, members), {}
        if inner is not None:
            result._modules = {**part._modules, path[depth]: inner}
    return result  # type: ignore[return-value]


def _again(module: Any, device: str | None, precision: PrecisionRequest, training: bool) -> Any:
    """A copy or a pickle holds the original module, since a GPU's state cannot be copied."""
    return accelerate(module.train(training), device=device, precision=precision)


def _twin(module: Any, members: dict[str, Any]) -> Any:
    """An object of a subclass with these members, which shares the module's tensors, children and hooks."""
    kind = type(module)
    twin: Any = object.__new__(type(kind.__name__, (kind,), {"__module__": kind.__module__, **members}))
    vars(twin).update({name: value for name, value in vars(module).items() if name not in members})
    return twin


class _Runner:
    """Sends each call to a `Vocoder` that has the module's present weights, or else to the original."""

    def __init__(self, decoder: Decoder, device: str | None, precision: PrecisionRequest) -> None:
        self._decoder, self._device, self._precision = decoder, device, precision
        self._original: Callable[..., Any] = getattr(decoder.module, decoder.method)
        self._signature = inspect.signature(self._original)
        self._lock = threading.Lock()
        self._vocoders: dict[Variant, Vocoder] = {}
        self._watched: list[dict[str, Any]] = []
        self._children: list[dict[str, Any]] = []
        self._stamp: object = None

    def loading(self, *arguments: Any) -> None:
        """Tensors that were made in inference mode do not count their changes, so the stamp may miss this."""
        self._stamp = None
        self._decoder.module._load_from_state_dict(*arguments)

    def vocoder(self, variant: Variant) -> Vocoder:
        with self._lock:
            if self._current_stamp() != self._stamp:
                parts = [part for root in self._decoder.parts() for part in root.modules()]
                self._watched = [held for part in parts for held in (part._parameters, part._buffers) if held]
                self._children = [part._modules for part in (self._decoder.module, *parts) if part._modules]
                self._vocoders, self._stamp = {}, self._current_stamp()
            if variant not in self._vocoders:
                self._vocoders[variant] = self._start(variant)
            return self._vocoders[variant]

    def call(self, training: bool, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        given = (*arguments, *named.values())
        needs_gradients = torch.is_grad_enabled() and (
            training or any(getattr(value, "requires_grad", False) for value in given)
        )
        if len(arguments) == len(given) == 1:
            call = None if needs_gradients else self._decoder.understand(arguments[0], {})
        elif not needs_gradients:
            first, *others = self._signature.bind(*arguments, **named).arguments.items()
            further = {name: value for name, value in others if not isinstance(value, dict)}
            call = self._decoder.understand(first[1], further | {k: named[k] for k in named if k != first[0]})
        if needs_gradients or call is None:
            return self._original(*arguments, **named)
        return self._decoder.run(self.vocoder(call.variant), call)

    def _current_stamp(self) -> object:
        """Changes when a tensor is moved, converted, written to or replaced, or a layer is."""
        tensors = [x for held in self._watched for x in held.values() if x is not None]
        versions = [0 if x.is_inference() else x._version for x in tensors]
        return versions, [x.data_ptr() for x in tensors], [list(held.values()) for held in self._children]

    def _start(self, variant: Variant) -> Vocoder:
        place = next(self._decoder.parts()[0].parameters()).device
        device = self._device
        if device is None and place.type != "cpu":
            try:
                device = _vulkan_twin(place)
            except DeviceError as error:
                raise DeviceError(f"The module is on {place}, but {error}. {_DRIVER_ADVICE}") from None
        return Vocoder.start(lambda: self._decoder.define(variant), device, self._precision)


def _vulkan_twin(place: Any) -> str:
    """The Vulkan device that is the same GPU as PyTorch's."""
    found = {index: gpu for index, gpu in enumerate(devices.list_devices()) if gpu.kind != "software"}
    if place.type == "cuda":
        theirs = torch.cuda.get_device_properties(place)
        uuid = str(getattr(theirs, "uuid", "")).replace("-", "")  # PyTorch has it from 2.5 on
        same = {index: gpu for index, gpu in found.items() if gpu.uuid == uuid}
        # AMD's two drivers do not agree on a GPU's UUID, and older PyTorch gives none.
        if same or (uuid and not torch.version.hip):
            found = same
        else:
            found = {index: gpu for index, gpu in found.items() if gpu.name.startswith(theirs.name)}
    if not found:
        raise DeviceError("Vulkan does not list that GPU")
    if len({gpu.uuid for gpu in found.values()}) > 1:
        names = " or ".join(f'"vulkan:{index}"' for index in found)
        raise DeviceError(f"several Vulkan devices could be that GPU. Pass device={names}")
    return f"vulkan:{min(found)}"
