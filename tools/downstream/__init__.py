"""Other projects' programs, run unmodified on real Paddle and on the shim."""
