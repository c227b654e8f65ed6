"""Layer 7: the two faces of the engine. Programs hold a `Harness`, and plugins are given a `Run`."""
