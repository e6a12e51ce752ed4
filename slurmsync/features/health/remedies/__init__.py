"""Heals a node that has a fault: the gentlest remedy first, and one node first if many have it.

`ladder.py` says which remedy is next, and `effects.py` whether the last one has helped.
`shared_faults.py` has the breakers. `plan.py` puts those together once in each pass, and `rules.py`
turns the result into steps.
"""
