"""What stands behind `Model`: the checks on inputs and options, plans and their cache, pickles and exports."""
