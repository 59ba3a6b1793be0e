"""One front end for each family of formats. Each lowers its own operators to the core ones."""
