"""Layer 1: plain data. Messages, events, and the entries that a session's log is made of."""
