"""A sandbox's network: a localhost for each session, and a proxy that leads only to the hosts that are allowed."""
