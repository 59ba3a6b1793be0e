"""Core operators written in simpler ones, for back ends whose runtime lacks them.

A decomposition has the signature of a converter, `(g, op, node)`, and gives the node's new outputs, or None where it
does not apply. A back end registers those that it needs: `rewrites(UpdateSlice)(update_slice)`.
"""
