"""Reports dyn nodes that disagree with their VMs. Those VMs are somebody else's."""
