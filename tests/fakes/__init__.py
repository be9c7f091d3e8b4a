"""Stand-ins for what needs a GPU."""
