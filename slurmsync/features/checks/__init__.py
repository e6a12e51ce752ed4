"""Keeps users off a node that has come back, until the site's checks have passed on it."""
