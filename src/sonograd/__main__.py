"""``python -m sonograd``."""

from sonograd.cli import main

raise SystemExit(main())
