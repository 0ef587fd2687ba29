"""The daemon's sessions and tenants, and what is stored of them."""
