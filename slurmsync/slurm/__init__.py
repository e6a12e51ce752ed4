"""Runs Slurm's commands and reads their text. Their JSON hides a dead controller."""
