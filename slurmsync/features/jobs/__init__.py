"""Gets a job that has lost a node running again first, and keeps the account of it.

`runs.py` notices each interruption, whoever caused it, and `incidents.py` follows the job from
there. `first_claim.py` keeps its nodes for it and ends Slurm's wait, and `claims.py` does that for
all jobs. `comments.py` tells a job's owner why, and `findings.py` tells the operator of a job that
will not come back by itself.
"""
