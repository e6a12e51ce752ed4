"""One module per duty, and the pass that runs them in order."""
