"""Other projects' programs, run unmodified on the engine that they were written for and on upcreek's shims."""
