"""`python -m upcreek` is the `upcreek` command."""

from upcreek.cli import main

if __name__ == "__main__":
    main()
