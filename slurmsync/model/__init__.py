"""The values that features share: nodes, machines, jobs, steps and findings. No I/O, no clock."""
