"""The records that ingestion couldn't accept."""
