"""Held calls, approvals and halts. Each change is a decision in the audit chain."""
