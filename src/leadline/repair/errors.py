"""The error by which a run stops."""

from leadline.model.errors import LeadlineError


class RepairError(LeadlineError):
    """A step could not be carried out."""
