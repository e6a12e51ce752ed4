"""The cluster's config in, the text of Slurm's files out. No I/O and no clock."""
