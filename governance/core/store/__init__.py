"""ClickHouse, embedded or over HTTP, behind one small interface."""

from governance.core.store.connection import DamagedStoreError, Store, StoreError

__all__ = ["DamagedStoreError", "Store", "StoreError"]
