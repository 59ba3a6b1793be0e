"""Runs a segment: a program of steps, the native interpreter that follows it, and the threads and memory it uses."""
