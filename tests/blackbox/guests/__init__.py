"""Virtual machines and containers that Postern did not start."""
