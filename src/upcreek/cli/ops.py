"""`upcreek ops`."""

from __future__ import annotations

import difflib
from typing import Annotated, Any

import typer

from upcreek import UnsupportedError
from upcreek.cli.catalogue import COLUMNS, catalogue, rows, show_back_ends
from upcreek.cli.parameters import AsJson
from upcreek.cli.text import print_json, print_table


def ops(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="A Paddle operator, in any spelling.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the Paddle operators that upcreek has, or document one.

    \b
    Examples:
      upcreek ops | grep pool
      upcreek ops conv2d
      upcreek ops pd_op.flatten --json
    """
    entries = catalogue() if name is None else _named(name)
    if as_json:
        print_json(entries)
    elif name is None:
        print_table(COLUMNS, rows(entries))
    else:
        for position, entry in enumerate(entries):
            print("\n" * 2 * bool(position), end="")
            _print(entry)


def _named(name: str) -> list[dict[str, Any]]:
    """There are two where PIR gave an old name to another operator."""
    entries, bare = catalogue(), name.removeprefix("pd_op.")
    in_pir = {bare, bare.removesuffix("_")}
    found = [entry for entry in entries if name in entry["names"] or in_pir.intersection(entry["pir_names"])]
    if not found:
        known = {known for entry in entries for known in (*entry["names"], *entry["pir_names"])}
        near = difflib.get_close_matches(bare, known)
        advice = f"did you mean {', '.join(near)}?" if near else "`upcreek ops` lists them all"
        raise UnsupportedError(f"upcreek has no operator {name!r}: {advice}")
    return found


def _print(entry: dict[str, Any]) -> None:
    facts = {
        "ProgramDesc and Lite": ", ".join(entry["names"]),
        "PIR": ", ".join(entry["pir_names"]),
        "Back ends": show_back_ends(entry),
        "Outputs": ", ".join(entry["outputs"]),
        "Ignored": ", ".join(entry["ignored"]),
    }
    print("\n".join(f"{label}: {fact}" for label, fact in facts.items() if fact))
    print(f"\n{entry['documentation']}")
    for heading, key in (("Input", "inputs"), ("Attribute", "attributes")):
        if entry[key]:
            print()
            print_table([heading, "Type", "Default", "Stored as"], map(_cells, entry[key]))


def _cells(parameter: dict[str, Any]) -> list[str]:
    return [parameter["name"], parameter["type"], parameter["default"] or "required", ", ".join(parameter["stored_as"])]
