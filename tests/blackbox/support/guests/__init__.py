"""Virtual machines, containers and their links to the host."""
