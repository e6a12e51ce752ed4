"""Google's APIs and a model of Slurm, on loopback, for the demo and the tests.

It shares no parsing and no rules with the rest, so that a mistake there is not repeated here.
"""
