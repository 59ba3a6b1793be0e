"""Runs a program on a GPU: its arguments once for each shape, and then its launches, one by one or as a CUDA graph."""
