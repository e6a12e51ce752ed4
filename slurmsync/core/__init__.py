"""The decisions, as pure functions of frozen values. No I/O and no clock."""
