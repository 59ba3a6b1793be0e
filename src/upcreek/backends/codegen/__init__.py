"""What the back ends that generate their own kernels, `cpu` and `cuda`, share. It is not a back end itself.

Both walk a fused graph with an emitter, look each node up in a table of converters, and keep tensors as views.
"""
