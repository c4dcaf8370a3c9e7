"""The only code that writes to a user's cluster: after consent, and after journalling."""
