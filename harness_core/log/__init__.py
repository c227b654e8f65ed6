"""Layer 2: a session's log in memory, and the state that is computed from it. Nothing here does I/O."""
