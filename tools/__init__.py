"""Scripts for developing upcreek. None of this is installed with the package."""
