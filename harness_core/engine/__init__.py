"""Layer 6: what happens in a run. Start with `loop`; `lifecycle` is what comes before and after it."""
