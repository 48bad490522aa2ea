"""The API: each operation is declared once, and runs in this process or over HTTP."""
