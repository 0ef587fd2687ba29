"""The sandbox of `postern run`."""
