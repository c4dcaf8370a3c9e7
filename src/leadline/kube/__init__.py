"""The connection to a cluster: discovery, reads and dry runs."""
