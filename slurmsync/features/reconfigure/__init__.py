"""Applies a changed config from the cluster's bucket, without ending a job.

`detect.py` notices the change, and `prepare.py` renders and checks Slurm's files. `stakes.py` says
which jobs they would end, and `new_config.py` plans the change or its wait. `unfinished.py` plans
the rest of one that was interrupted. `old_vms.py` follows the VMs that have the old size.
"""
