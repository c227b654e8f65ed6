"""Git in a sandbox. A command works on a copy of the git folder, and only checked results reach the real one."""
