"""Gives nodes new VMs, a few at a time, without ending a job.

`wanted.py` lists the nodes: those that a person marked, that are outdated, or whose drain matches
a drain rule. `turns.py` says whose turn it is, `rules.py` drains and powers down that node, and
`progress.py` follows it until it is back. `rolls.py` does all that once in each pass.
"""
