"""Says what failures have cost in a period, for the morning's look and the weekly meeting.

It is a view of the outages and the job incidents, and has no state of its own. `hours.py` gives
each lost node-hour to one cause, `figures.py` sums up, and `chart.py` draws the period's course.
"""
