"""Seeded filler of a given length."""

from offline_eval.padding.padder import Padder

__all__ = ["Padder"]
