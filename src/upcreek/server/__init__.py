"""`upcreek serve`: models over HTTP, on Starlette and uvicorn. It needs the `serve` extra."""
