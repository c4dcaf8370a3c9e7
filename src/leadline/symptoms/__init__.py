"""Failure text to typed symptoms. One catalogue reads Helm's errors and the server's alike."""

from leadline.symptoms.catalogue import classify
from leadline.symptoms.wording import Symptom

__all__ = ["Symptom", "classify"]
