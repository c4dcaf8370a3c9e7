"""One module a command; the command line calls these."""
