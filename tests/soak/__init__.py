"""The fault simulation: the real pass, in a world that moves and fails between any two calls."""
