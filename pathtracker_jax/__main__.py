"""`python -m pathtracker_jax` is `pathtracker`."""

import sys

from pathtracker_jax.cli.main import main

sys.exit(main())
