"""Failure text to typed symptoms."""
