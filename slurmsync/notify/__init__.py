"""Tells people what a pass has found: findings, messages and metrics."""
