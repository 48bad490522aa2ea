"""The Python SDK. See docs/sdk.md.

The caller's thread takes snapshots (`watching`, `tools`, `context`) and hands them to the
`courier`. Its thread turns them into `observations`, and a `clerk` turns those into events: in
this process, or behind a sidecar's intake.
"""
