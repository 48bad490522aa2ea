"""What every long-running role needs: listening, health, its own logs, and stopping."""
