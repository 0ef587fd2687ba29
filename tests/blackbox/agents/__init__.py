"""An agent as the user has it: its implied preset and its set-up."""
