"""Paddle's three formats, ProgramDesc, PIR and Lite, each read into one `Program`."""
