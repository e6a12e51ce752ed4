"""Checks on the deletes that the cluster's suspend program has sent."""
