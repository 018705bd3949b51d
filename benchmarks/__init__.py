"""Speed, memory and agreement, measured against other libraries. Run ``python -m benchmarks``."""

import sys
from pathlib import Path

# What is measured is this checkout, which need not be installed.
sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
