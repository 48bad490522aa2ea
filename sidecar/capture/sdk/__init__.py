"""The Python SDK. See docs/sdk.md.

The caller's thread takes snapshots (`http_wrapper`, `tools`, `context`) and puts them on the
`export_queue`. Its thread turns them into `observations`, and an `event_builder` turns those into
events: in this process, or behind a sidecar's port.
"""
