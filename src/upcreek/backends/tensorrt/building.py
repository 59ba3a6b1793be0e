"""Builds a network into a serialized engine."""

from __future__ import annotations

from upcreek.backends.nvidia import Gpu
from upcreek.backends.tensorrt.library import checked
from upcreek.backends.tensorrt.network import Network
from upcreek.runtime.profiles import Profile


def cache_name(network: Network, profile: Profile, gpu: Gpu) -> str:
    digest = network.fingerprint.copy()
    digest.update(f"{network.library} {gpu} {profile}".encode())
    return f"tensorrt-{digest.hexdigest()}"


def build(network: Network, profile: Profile, gpu: Gpu | None) -> bytes:
    """With no GPU named, TensorRT builds for the current one, and TensorRT-RTX for its default generations."""
    trt, builder, library = network.trt, network.builder, network.library
    with library.trying("build an engine"):
        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)  # which keeps only 10 bits of a float32's 23
        if library.is_rtx and gpu:
            target = getattr(trt.ComputeCapability, f"SM{gpu.capability}", trt.ComputeCapability.CURRENT)
            config.num_compute_capabilities = 1
            checked(config.set_compute_capability(target, 0))
        shapes = builder.create_optimization_profile()
        for name, ranges in profile.items():
            if not all(isinstance(size, int) for size in network.inputs[name].shape):
                shapes.set_shape(name, *zip(*ranges))
        checked(config.add_optimization_profile(shapes) >= 0)
        return bytes(checked(builder.build_serialized_network(network.definition, config)))
