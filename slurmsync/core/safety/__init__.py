"""What stands between a step and its sending."""
