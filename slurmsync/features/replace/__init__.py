"""Gives nodes new VMs, a few at a time, without ending a job.

`wanted.py` lists the nodes: those that a person marked, and those that are outdated. `turns.py`
says whose turn it is, `rules.py` drains and powers down that node, and `progress.py` follows it
until it is back. The nodes of one job leave and return together: `groups.py` finds those, and says
when they may take jobs again. `rolls.py` does all that once in each pass.
"""
