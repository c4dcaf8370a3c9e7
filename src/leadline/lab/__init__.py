"""A throwaway real control plane."""

from leadline.lab.lab import Lab

__all__ = ["Lab"]
