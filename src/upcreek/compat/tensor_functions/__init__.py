"""Paddle's functions of tensors, written on NumPy arrays with Paddle's parameters, defaults and element types.

`compat.eager` makes them take and give tensors. They are for the work around a model, which is small.
"""
