"""The kernels. Each writes the Triton source of its own loop nest."""
