"""Goals and limits as users state them, and the one grammar of their expressions."""
