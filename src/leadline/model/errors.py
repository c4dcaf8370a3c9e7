"""Errors that end a command with one clear line and exit code 1."""


class LeadlineError(Exception):
    """leadline could not run. The message names the cause, and never holds a secret."""


class ClusterUnreachable(LeadlineError):
    """The API server gave no answer, or did not accept the credentials."""
