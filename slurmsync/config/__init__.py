"""Reads the cluster's config.yaml and our own settings."""
