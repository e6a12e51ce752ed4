"""The duties behind Cluster Toolkit's features, which build on what the nodes duty saw."""
