"""What the health rules share: the graph of controllers and releases, and how causes fold."""
