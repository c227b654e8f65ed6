"""The `workspace` guard, how each kind of guarded path is found, and how a sandbox is held to them."""
