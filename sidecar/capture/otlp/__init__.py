"""Reads OpenTelemetry traces and logs, live or from files. See docs/opentelemetry.md.

    wire, wire_json → pieces → tree, links → assembly → transcripts

Files go straight through. The receiver's worker stages pieces between requests.
"""
