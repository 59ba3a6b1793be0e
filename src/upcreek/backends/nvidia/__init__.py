"""What the back ends for NVIDIA GPUs share: the driver, memory, streams and device arrays. It is not a back end.

Importing it needs neither cuda-bindings nor a GPU. `open_gpu` needs both, and every failure is a DeviceError.

    gpu = open_gpu(0)
    with gpu:  # everything else needs the GPU to be the thread's current device
        stream, memory, pinned = Stream(gpu), DeviceMemory(gpu, x.nbytes), PinnedMemory(gpu, x.nbytes)
        pinned.view(0, x.dtype, x.shape)[...] = x
        stream.upload(memory.address, pinned.address, x.nbytes)
        stream.synchronize()

Each object frees its resources when it is garbage collected.
"""

from upcreek.backends.nvidia.arrays import DeviceArray
from upcreek.backends.nvidia.driver import Gpu, open_gpu
from upcreek.backends.nvidia.memory import DeviceMemory, PinnedMemory
from upcreek.backends.nvidia.streams import Stream

__all__ = ["DeviceArray", "DeviceMemory", "Gpu", "PinnedMemory", "Stream", "open_gpu"]
