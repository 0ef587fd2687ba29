"""Writing, reading, shipping and verifying the audit log."""
