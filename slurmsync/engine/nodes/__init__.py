"""The duty for nodes. It hands each feature that judges nodes the values that it uses."""
