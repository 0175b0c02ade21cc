"""One module for each benchmark. Its `PARTS` are functions that yield `Row`s."""
