"""What lies behind `rules`: how each kind of guarded path is found, and how a sandbox is held to them."""
