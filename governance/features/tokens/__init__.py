"""The API's named tokens. Issuing and revoking one are decisions."""
