"""Notices every node that takes no jobs, and every VM that costs money for nothing.

`troubles.py` says what is wrong with a node, and since when. Three rules make findings of that:

- `leaks.py`, for trouble that costs money and has lasted. With `clean_up` it also mends it.
- `shared_faults.py`, at once, when Slurm takes out several nodes of a nodeset for one reason.
- `left_out.py`, for any other node that is still out at its deadline.

`waste.py` counts the hours that all this costs, and `boot_stage.py` says where a boot died.
The duty for nodes calls all of it, from `read.py`, `remember.py` and `rulebook.py` in
`engine/nodes/`.
"""
