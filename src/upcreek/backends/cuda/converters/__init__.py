"""For each core operator, the choice of memory and kernels. Importing a module adds its converters to the table."""
