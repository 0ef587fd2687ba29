"""Real clients and agents behind Postern."""
