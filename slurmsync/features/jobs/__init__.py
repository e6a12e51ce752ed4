"""Follows the jobs that have lost a node.

Each gets an incident, which `slurmsync jobs` shows, and the cause in its AdminComment.
"""
