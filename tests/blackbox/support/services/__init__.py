"""What Postern reaches: origins, a resolver, issuers and collectors."""
