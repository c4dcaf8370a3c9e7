"""The Helm binary, its arguments, charts and release records."""
