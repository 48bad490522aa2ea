"""Replaces secrets and personal numbers with stable placeholders of the same format."""

from sidecar.redaction.redactor import Redactor

__all__ = ["Redactor"]
