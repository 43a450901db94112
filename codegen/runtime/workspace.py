"""The buffers and bind groups of a launch. Creating them costs more than a small call, so they are pooled."""

import threading
from collections.abc import Mapping
from weakref import WeakKeyDictionary

from codegen.ir.dtypes import Tensor
from codegen.runtime.buffers import STAGING, allocate_region, submit_and_read, write_tensor
from codegen.runtime.pipelines import Pipelines, record_dispatches
from codegen.runtime.plan import Launch

MAX_IDLE_BYTES = 512 << 20
MAX_IDLE_COUNT = 64


class Workspace:
    def __init__(self, pipelines: Pipelines, launch: Launch, tensors: Mapping[str, Tensor]) -> None:
        self._device = device = pipelines.device
        self._regions = {name: allocate_region(device, tensor.nbytes) for name, tensor in tensors.items()}
        self._staging = {
            name: allocate_region(device, tensors[name].nbytes, STAGING) for name in launch.output_shapes
        }
        self._dispatches = pipelines.bind_launch(launch, self._regions)
        regions = [*self._regions.values(), *self._staging.values()]
        self.size = sum(region.size for region in regions) + sum(launch.scratch.values())

    def run_dispatches(self, tensors: Mapping[str, Tensor]) -> None:
        """Fills the outputs among `tensors` from the inputs."""
        for name, region in self._regions.items():
            if name not in self._staging:
                write_tensor(self._device, region, tensors[name])
        reads = [(self._regions[name], tensors[name]) for name in self._staging]
        encoder = record_dispatches(self._device, self._dispatches)
        submit_and_read(self._device, encoder, reads, list(self._staging.values()))


class WorkspacePool:
    """An LRU pool of idle workspaces, weakly keyed by launch. An acquired one belongs to one thread."""

    def __init__(self) -> None:
        self._idle: WeakKeyDictionary[Launch, Workspace] = WeakKeyDictionary()
        self._lock = threading.Lock()
        # Includes workspaces of garbage-collected kernels, until it exceeds MAX_IDLE_BYTES and is recomputed.
        self._size_upper_bound = 0

    def acquire_workspace(self, launch: Launch) -> Workspace | None:
        with self._lock:
            if workspace := self._idle.pop(launch, None):
                self._size_upper_bound -= workspace.size
            return workspace

    def release_workspace(self, launch: Launch, workspace: Workspace) -> None:
        if workspace.size > MAX_IDLE_BYTES:
            return
        with self._lock:
            self._idle[launch] = workspace
            self._size_upper_bound += workspace.size
            if len(self._idle) > MAX_IDLE_COUNT or self._size_upper_bound > MAX_IDLE_BYTES:
                while len(self._idle) > MAX_IDLE_COUNT or self.size > MAX_IDLE_BYTES:
                    del self._idle[next(iter(self._idle))]
                self._size_upper_bound = self.size

    @property
    def size(self) -> int:
        return sum(workspace.size for workspace in self._idle.values())


# Shared by all kernels, so that the limits apply to the process.
WORKSPACE_POOL = WorkspacePool()
