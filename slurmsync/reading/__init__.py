"""The clients that features read with, and the readings that several of them need."""
