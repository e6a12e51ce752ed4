"""Google's APIs and the metadata server."""
