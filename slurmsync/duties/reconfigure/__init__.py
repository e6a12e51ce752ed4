"""Applies a changed config from the bucket, as a transaction."""
