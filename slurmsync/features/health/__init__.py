"""Follows every node from the moment that it cannot take jobs until it does again, and heals it.

`troubles.py` says what is wrong with a node. `outages.py` keeps one record for each node that is
out, and `remedies/` reboots, resets or replaces it.

The rest are views of those two. `left_out.py` makes a finding of an outage that passes its deadline
in `deadlines.py`, and `offenders.py` of a node or host that keeps failing. `view.py` has the tables
of `status`, `waste.py` counts the hours that are lost, and `boot_stage.py` says where a boot died.
`leaks.py` is about the VMs that no node wants.

The duty for nodes calls all of it, from `read.py`, `remember.py` and `rulebook.py` in
`engine/nodes/`.
"""
