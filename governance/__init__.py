"""The store and everything built on it, in four layers that import only downwards.

`interfaces` is what people and programs use, `features` is what the product does, `ingestion`
fills the store, and `core` holds the store, the decision log, and what operations and jobs are.
"""
