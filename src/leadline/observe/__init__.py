"""Live reads and probes: the facts that rules judge."""
