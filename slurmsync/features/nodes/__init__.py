"""Brings Slurm's nodes and Google's VMs into agreement.

`table.py` gives each node one of the nine statuses of NodeStatus. `steps.py` turns a status into
steps, such as a DOWN for a node whose VM has stopped. `stops.py` learns why a VM stopped, and
`restarts.py` whether to start or delete it. `drains.py` sets and ends the drains that are ours.
"""
