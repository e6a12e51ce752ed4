"""Notices every node that takes no jobs, and every VM that costs money for nothing.

`troubles.py` says what is wrong with a node, and since when. Once that has lasted, `leaks.py`,
`shared_faults.py` and `left_out.py` make a finding of it. With `clean_up`, they also mend it.
"""
