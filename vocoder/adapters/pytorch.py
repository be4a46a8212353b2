"""Stands in for a live PyTorch module, and takes its decoder over."""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar

import torch

from vocoder.adapters.pytorch_decoder import Decoder, Variant
from vocoder.adapters.pytorch_families import find_decoder
from vocoder.errors import DeviceError
from vocoder.executors.executor import PrecisionRequest
from vocoder.model import Vocoder
from vocoder.runtime import devices

Module = TypeVar("Module")
_DRIVER_ADVICE = (
    "Install its Vulkan driver and loader (libvulkan1). In a container, also set "
    'NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics. Or pass device="cpu" to decode on the CPU.'
)


def accelerate(
    module: Module,
    *,
    device: str | None = None,
    precision: PrecisionRequest = "auto",
    threads: int | None = None,
) -> Module:
    """A module that is called as this one is and shares its weights, but decodes with `vocoder`.

    `module` is a decoder, or holds exactly one. Raises unless both give the same audio on a probe.
    """
    original: Any = getattr(module, "_orig_mod", module)  # out of torch.compile's wrapper
    original = getattr(original, "_accelerated_from", original)
    path, decoder = find_decoder(original)
    runner = _Runner(decoder, device, precision, threads)
    runner.vocoder(Variant())

    @wraps(getattr(type(decoder.module), decoder.method))
    def decode(self: Any, *arguments: Any, **named: Any) -> Any:
        return runner.call(arguments, named)

    def convert(self: Any, *arguments: Any, **named: Any) -> Any:
        """Behind `to`, `half` and the like. A second conversion could reuse the first one's addresses."""
        decoder.module._apply(*arguments, **named)
        runner.drop_if_stale()
        return self

    members: dict[str, Any] = {
        decoder.method: decode,
        "_load_from_state_dict": runner.loading,
        "_apply": convert,
        **decoder.members(),
    }
    result = None
    for depth in range(len(path), -1, -1):  # from the decoder out to the module that was passed
        part = original.get_submodule(".".join(path[:depth]))
        members["_accelerated_from"] = staticmethod(part)
        if not hasattr(part, "vocoder"):
            members["vocoder"] = property(lambda _: runner.vocoder(Variant()))
        members["__reduce_ex__"] = lambda self, _, part=part: (
            _again,
            (part, device, precision, self.training, threads),
        )
        inner, result, members = result, _twin(part, members), {}
        if inner is not None:
            result._modules = {**part._modules, path[depth]: inner}
    return result  # type: ignore[return-value]


def _again(
    module: Any, device: str | None, precision: PrecisionRequest, training: bool, threads: int | None = None
) -> Any:
    """A copy or a pickle holds the original module, since a GPU's state cannot be copied."""
    return accelerate(module.train(training), device=device, precision=precision, threads=threads)


def _twin(module: Any, members: dict[str, Any]) -> Any:
    """An object of a subclass with these members, which shares the module's tensors, children and hooks."""
    kind = type(module)
    twin: Any = object.__new__(type(kind.__name__, (kind,), {"__module__": kind.__module__, **members}))
    vars(twin).update({name: value for name, value in vars(module).items() if name not in members})
    return twin


class _Snapshot:
    """Notices when a tensor is moved, converted, written to or replaced, or a layer is replaced.

    It is asked on every call about up to thousands of objects, so none of its checks loops in Python.
    """

    def __init__(self, module: Any, parts: list[Any]) -> None:
        layers = [module, *(layer for part in parts for layer in part.modules())]
        self._holders = [held for x in layers for held in (x._parameters, x._buffers, x._modules) if held]
        self._copies = [held.copy() for held in self._holders]
        self._tensors = [x for held in self._holders for x in held.values() if torch.is_tensor(x)]
        self._versioned = [x for x in self._tensors if not x.is_inference()]
        self._taken = self._state()

    def is_current(self) -> bool:
        try:  # dicts compare their values by identity first, so only a replaced tensor is looked into
            return self._holders == self._copies and self._state() == self._taken
        except RuntimeError:  # which then has no single truth value
            return False

    def _state(self) -> list[int]:
        return [*map(torch.Tensor.data_ptr, self._tensors), *map(attrgetter("_version"), self._versioned)]


class _Runner:
    """Sends each call to a `Vocoder` that has the module's present weights, or else to the original."""

    def __init__(
        self, decoder: Decoder, device: str | None, precision: PrecisionRequest, threads: int | None
    ) -> None:
        self._decoder, self._device, self._precision, self._threads = decoder, device, precision, threads
        self._original: Callable[..., Any] = getattr(decoder.module, decoder.method)
        self._parameters = list(inspect.signature(self._original).parameters)
        self._lock = threading.RLock()
        self._vocoders: dict[Variant, Vocoder] = {}
        self._snapshot: _Snapshot | None = None

    def loading(self, *arguments: Any) -> None:
        """Tensors that were made in inference mode do not count their changes, so a snapshot misses this."""
        self._snapshot = None
        self._decoder.module._load_from_state_dict(*arguments)

    def drop_if_stale(self) -> None:
        with self._lock:
            if not (self._snapshot and self._snapshot.is_current()):
                self._vocoders, self._snapshot = {}, _Snapshot(self._decoder.module, self._decoder.parts())

    def vocoder(self, variant: Variant) -> Vocoder:
        with self._lock:
            self.drop_if_stale()
            if variant not in self._vocoders:
                self._vocoders[variant] = self._start(variant)
            return self._vocoders[variant]

    def call(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        # A child has the same mode whether `eval` was called on the original or on its twin.
        if torch.is_grad_enabled() and (
            next(self._decoder.module.children()).training
            or any(getattr(x, "requires_grad", False) for x in (*arguments, *named.values()))
        ):
            return self._original(*arguments, **named)
        first, *others = self._parameters
        further = dict(zip(others, arguments[1:], strict=False)) | named
        x = arguments[0] if arguments else further.pop(first, None)
        if len(arguments) > len(self._parameters) or (call := self._decoder.understand(x, further)) is None:
            return self._original(*arguments, **named)
        vocoder = self.vocoder(call.variant)
        if vocoder.takes.usable_frames(x.shape[-1]) != x.shape[-1]:  # SNAC then resizes its attention
            return self._original(*arguments, **named)
        return self._decoder.run(vocoder, call)

    def _start(self, variant: Variant) -> Vocoder:
        place = next(self._decoder.parts()[0].parameters()).device
        device = self._device
        if device is None and place.type != "cpu":
            try:
                device = _vulkan_twin(place)
            except DeviceError as error:
                raise DeviceError(f"The module is on {place}, but {error}. {_DRIVER_ADVICE}") from None
        return Vocoder.start(
            lambda: self._decoder.define(variant), device, self._precision, threads=self._threads
        )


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
