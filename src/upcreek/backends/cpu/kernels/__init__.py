"""The kernels: each describes some work, and generates the code that does it."""
