"""Layer 5: reading settings, and loading the plugins that they ask for."""
