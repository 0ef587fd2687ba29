"""What a name means inside a sandbox, and whose certificates count."""
