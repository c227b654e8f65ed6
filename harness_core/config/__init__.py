"""How a harness is set up: its settings, its plugins, and what a session remembers of them."""
