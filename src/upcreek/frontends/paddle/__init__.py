"""Paddle's operators, each defined once, and the lowering of a Program to core operators."""
