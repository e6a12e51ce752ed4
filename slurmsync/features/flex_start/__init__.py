"""Gives up a Flex-start VM that never joins, and deletes the group that this leaves empty."""
