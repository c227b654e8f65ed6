"""Where logs are kept: what any store must do, and the built-in one."""
