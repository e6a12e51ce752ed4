"""What a shadow notes, and how that compares with what the original did."""
