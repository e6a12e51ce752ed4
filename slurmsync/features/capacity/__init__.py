"""Keeps jobs away from nodesets that can get no working VM.

`boots.py` follows each boot to its end, and `failures.py` reads why one has failed. `counts.py`
adds them up. When too many fail, `rests.py` rests the nodeset: its nodes that are off are drained,
and one is tried again later. `drains.py` asks for those drains, and for the ones outside a
reservation's time. `findings.py` says what a person should do.
"""
