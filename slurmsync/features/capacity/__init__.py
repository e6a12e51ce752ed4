"""Keeps jobs away from nodesets that can get no VM.

`boots.py` counts how boots end. When too many fail, `rests.py` rests the nodeset: its nodes that
are off are drained, and one is tried again later. `drains.py` asks for those drains, and for the
ones outside a future reservation.
"""
