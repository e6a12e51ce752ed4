"""Keeps users off a node that has come back, until it has passed its test.

That is the site's `checks`. With none, a node that has had a remedy runs one empty job.
"""
