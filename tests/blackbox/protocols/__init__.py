"""What passes through, protocol by protocol."""
