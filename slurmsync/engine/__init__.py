"""Runs a pass: the duties in order, and the one executor that makes their changes."""
