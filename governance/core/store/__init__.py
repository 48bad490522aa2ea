"""ClickHouse, embedded or over HTTP, behind one small interface."""

from governance.core.store.connection import Store, StoreError

__all__ = ["Store", "StoreError"]
