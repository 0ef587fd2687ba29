"""A cluster made of a real API server and network namespaces."""
