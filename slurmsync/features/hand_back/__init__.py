"""Lifts all that is ours from Slurm, before the original takes over."""
