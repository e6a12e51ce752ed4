"""One folder for each thing that slurmsync does. `engine/features.py` lists them."""
