"""The command line: one module for each command."""

import gc

# Most of a short run is imports, which make many objects and no garbage.
gc.set_threshold(100_000)
