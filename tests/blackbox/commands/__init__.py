"""The commands that read and write configs."""
