"""How lost machines, failed requests and failing nodesets are brought round."""
