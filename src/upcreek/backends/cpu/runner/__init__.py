"""Runs a partition: its bytecode, the native interpreter that follows it, and the threads and memory it uses."""
