"""Runs real Helm against a recording proxy, and replays its writes as dry runs."""
