"""The main duty, in the order of a pass: observe, remember, decide, look again, change."""
