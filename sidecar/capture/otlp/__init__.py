"""Reads OpenTelemetry traces and logs, live or from files. See docs/opentelemetry.md.

    wire, wire_json → pieces → tree, links → assembly → transcripts

A piece is a span or a log record without its free text.

Files are read in one pass. The receiver's worker stages pieces in SQLite between requests, and
`finalize` records each task when it is due.
"""
