"""What slurmsync knows, as frozen values."""
