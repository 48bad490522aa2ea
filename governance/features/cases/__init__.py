"""What a person must review, and what they decided."""
