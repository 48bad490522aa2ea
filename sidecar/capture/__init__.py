"""The ways in. Each turns what an agent said and did into transcripts."""
