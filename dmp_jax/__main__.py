"""`python -m dmp_jax` is `dmp`."""

import sys

from dmp_jax.cli.main import main

sys.exit(main())
