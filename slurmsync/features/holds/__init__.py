"""Keeps held nodes out of service, and their VMs alive.

`node_rule.py` drains them. `rules.py` keeps Slurm's power saving off them, and where it cannot,
`protection.py` sets Google's deletion protection. The gate stops every other step on them.
`repairs.py` names the nodes that are spared in the same way while their host is reported.
"""
