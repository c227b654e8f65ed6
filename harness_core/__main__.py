"""`python -m harness_core` is the `harness` command."""

from harness_core.command import main

raise SystemExit(main())
