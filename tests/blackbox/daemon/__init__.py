"""The daemon's processes, its control socket and its faults."""
