"""Keeps Slurm's topology in step with the physical hosts of the VMs."""
