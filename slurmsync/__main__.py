from slurmsync.cli import script

script()
