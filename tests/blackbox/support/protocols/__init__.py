"""Protocols byte by byte, valid or not."""
