"""The benchmark behind scripts/bench. It measures and reports; it is not a timed test."""
