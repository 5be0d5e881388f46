"""Plain torch modules. Only `settings` can be imported without torch."""
