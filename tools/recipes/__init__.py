"""One module of recipes for each family of cases in tests/cases. See docs/recording.md."""
