"""New VMs for nodes, and what drain rules ask for: which, in what order, and how each is going."""
