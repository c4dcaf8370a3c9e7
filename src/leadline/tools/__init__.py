"""Fetched binaries, and running them."""
