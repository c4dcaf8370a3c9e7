"""Tells whether a Helm upgrade will fail. Every module below this one is internal."""
