"""State directories that released builds made, which every later build must open."""
