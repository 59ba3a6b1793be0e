"""From Python to machine code: a small language for kernels, its compiler and cache, and the instruction sets."""
