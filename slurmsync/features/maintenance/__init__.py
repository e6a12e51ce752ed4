"""Reserves a node for its host's announced maintenance, or takes that early with a job."""
