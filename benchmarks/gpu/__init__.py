"""The benchmark of the `cuda` device, beside torch.compile in a CUDA graph."""
