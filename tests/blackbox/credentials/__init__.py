"""Placeholders, leases and the sources of secrets."""
