"""Deletes the placement policies of jobs that have ended."""
