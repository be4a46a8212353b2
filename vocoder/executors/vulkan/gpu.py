"""An open GPU, shared by the executors of one model. Importing this needs a Vulkan loader."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from vocoder.common.arrays import Array
from vocoder.errors import DeviceError
from vocoder.executors.vulkan.capabilities import Capabilities
from vocoder.executors.vulkan.driver.commands import Commands
from vocoder.executors.vulkan.driver.device import Buffer, Device, Fence
from vocoder.executors.vulkan.driver.instance import Instance
from vocoder.executors.vulkan.driver.pipelines import WORKSPACE_SET, DescriptorSet, Pipelines
from vocoder.executors.vulkan.kernels.kernel import HOST_HEADER, TABLE_BYTES, matrix_shader

Chooser = Callable[[Sequence[Capabilities]], tuple[int, Capabilities]]


def list_devices() -> list[Capabilities]:
    with closing(Instance()) as instance:
        return [adapter.capabilities for adapter in instance.adapters()]


class Gpu:
    def __init__(self, choose: Chooser) -> None:
        """`choose` picks a device by its index, with the capabilities to use on it."""
        with ExitStack() as stack:
            instance = stack.enter_context(closing(Instance()))
            adapters = instance.adapters()
            index, self.capabilities = choose([adapter.capabilities for adapter in adapters])
            self.index, self.description = index, f"vulkan:{index} ({self.capabilities.name})"
            self.device = stack.enter_context(closing(Device(adapters[index], self.capabilities)))
            self.pipelines = stack.enter_context(closing(Pipelines(self.device)))
            self._owned = stack.pop_all()

    def close(self) -> None:
        self.release(self._owned)

    def without_matrices(self) -> "Gpu":
        """The same device opened anew, which also works after this one is lost or closed."""

        def same(devices: Sequence[Capabilities]) -> tuple[int, Capabilities]:
            if self.capabilities.uuid not in [device.uuid for device in devices[self.index :][:1]]:
                raise DeviceError(f"{self.description} is gone")
            return self.index, replace(self.capabilities, matrices=None)

        return Gpu(same)

    def release(self, resources: ExitStack) -> None:
        """Frees resources once the GPU is done with them. A hung GPU keeps them."""
        self.device.drain()
        if not self.device.hung:
            resources.close()

    @contextmanager
    def temporaries(self) -> Iterator[ExitStack]:
        """Resources that are released on leaving, unless `pop_all` has taken them over."""
        stack = ExitStack()
        try:
            yield stack
        finally:
            self.release(stack)

    @contextmanager
    def run_once(self) -> Iterator[Commands]:
        """Runs what is recorded inside, and waits for it."""
        with self.temporaries() as stack:
            commands = stack.enter_context(closing(Commands(self.device)))
            fence = stack.enter_context(closing(Fence(self.device)))
            yield commands
            commands.finish()
            commands.submit(fence)
            fence.wait()

    @cached_property
    def fragment_order(self) -> Array:
        """[subgroup, count]: the element of a [k, n] weight fragment in each slot of each invocation."""
        matrices = self.capabilities.matrices
        assert matrices
        size = matrices.k * matrices.n
        shader = matrix_shader("fragment_order.matrix", matrices, THREADS=matrices.subgroup)
        self.pipelines.compile([shader])
        with self.temporaries() as stack:
            unused = stack.enter_context(closing(Buffer(self.device, TABLE_BYTES)))
            most = HOST_HEADER + 4 * (1 + matrices.subgroup * size)
            host = stack.enter_context(closing(Buffer(self.device, most, "host")))
            buffers = DescriptorSet(
                self.device, self.pipelines.set_layouts, WORKSPACE_SET, (unused, unused, unused, host)
            )
            stack.callback(buffers.close)
            with self.run_once() as commands:
                commands.dispatch(self.pipelines, shader, (buffers,), b"", 1, 1)
                commands.barrier(after="host")
            host.invalidate()
            count, *order = host.bytes[HOST_HEADER:].view(np.float32).tolist()
        order = order[: matrices.subgroup * int(count)] if count % 8 == 0 else []
        if set(order) != set(range(size)):
            raise DeviceError("its cooperative matrices do not work. Set VOCODER_NO_MATRICES=1 to do without")
        return np.array(order, np.intp).reshape(matrices.subgroup, -1)
