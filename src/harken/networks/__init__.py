"""Plain torch modules. Only `settings` and the table in `encoders` load without torch."""
