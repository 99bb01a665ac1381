"""The command line. It parses arguments and prints results, and decides nothing.

`main` is the entry point, and `commands` has the table of commands. The commands themselves are
grouped by subject: `onboarding`, `backlog`, `run`, `status`, `logs`, `cron`, `review`, `decisions`,
`audit`, `bundle`, `panel` and `check`. `inbox` is the interactive review. `output`, `live`,
`reporting`, `terminal` and `sheet` do the printing.

This package may import any other, and none imports it. An idle tick loads `main`, `commands`,
`group`, `arguments`, `run`, `output` and `live`, so they must not import pydantic or rich
at the top.
"""

import gc

# Most of a short run is spent on imports, which create many objects and no garbage.
gc.set_threshold(500_000)
