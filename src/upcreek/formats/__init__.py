"""Finding a model's files, in a folder, an archive or the Hub, and reading them."""
