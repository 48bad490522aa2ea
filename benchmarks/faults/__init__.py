"""Kills every part of the pipeline at random, and checks the store against a ledger."""
