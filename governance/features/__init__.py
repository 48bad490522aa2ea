"""The features, one subpackage each.

A feature's `operations.py` declares API operations, and its `jobs.py` declares work that `serve`
repeats. Both are found by name, so a new feature is registered nowhere.
"""
