"""Layer 3: what a plugin implements. The hooks, and the base classes of what they return."""
