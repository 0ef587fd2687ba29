"""What is allowed, refused or asked about, and what follows a change."""
