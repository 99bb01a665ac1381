"""All size, count and time limits. Each is set well above normal use.

docs/limits.md lists the ones that users can run into.
"""

KB = 1024
MB = 1024 * KB

# Policy and cycle files
CONFIG_BYTES = 1 * MB
NESTING = 64
ID_LENGTH = 100
PATTERN_LENGTH = 4 * KB
DURATION_SECONDS = 366 * 24 * 3600
SHELL_TEXTS = 2_000
"""How many scripts and recipe lines are read to find what one command runs."""
OPEN_PROPOSALS = 100
BUG_REPORT_BYTES = 128 * KB
NOTE_FILE_BYTES = 1 * MB
BACKLOG_BYTES = 32 * MB
BACKLOG_ITEMS = 1000
ATTACHMENT_BYTES = 16 * MB
ATTACHMENTS = 20

# One change
CHANGE_FILES = 50_000
CHANGE_BYTES = 1024 * MB
FILE_BYTES = 256 * MB
FOLDER_DEPTH = 256
RECORD_BYTES = 32 * MB
SUPPLIED_MUTANTS = 500

# Command output
OUTPUT_HEAD_BYTES = 2 * MB
OUTPUT_TAIL_BYTES = 2 * MB
OUTPUT_BYTES = OUTPUT_HEAD_BYTES + OUTPUT_TAIL_BYTES + KB
"""The head and the tail, plus room for the line that marks the truncation."""
REPORT_BYTES = 32 * MB
FINDINGS = 10_000
CRITERION_TESTS = 200
"""How many of a report's tests are named in the log."""

# A command's network
PROXY_CONNECTIONS = 256
PROXY_HEAD_BYTES = 64 * KB
REFUSED_HOSTS = 100

# Text that is passed to a builder, shown to the owner, or kept in the log
FEEDBACK_OUTPUT_BYTES = 8 * KB
FEEDBACK_DIFF_BYTES = 32 * KB
FEEDBACK_ROUNDS = 30
FEEDBACK_ROUND_LENGTH = 400
CONVENTIONS_BYTES = 2 * KB
REVIEW_DIFF_BYTES = 16 * MB
INBOX_ROWS = 30
REVIEW_MERGES = 20
REASON_PATHS = 200
NOTE_LENGTH = 16 * KB

# Agents
FILES_GIVEN = 40
"""The most files given to an agent that can't search. Of more, it gets those in its prompt."""
DOUBTFUL_REFUNDS = 6
"""How many attempts a cycle gets back for runs that a provider seems to have stopped midway."""
REPORT_WATCH_SECONDS = 0.02
"""How often an agent's report is read, in case a test runner then writes over it."""
REPORTS_WATCHED = 50
REVIEWER_DIFF_BYTES = 512 * KB
UNREADABLE_REVIEWS = 3
PLAN_STEPS = 30
PLAN_TITLE_LENGTH = 200
FAILING_TESTS = 50
"""The most cycles that `add --failing` makes."""

# Workers
JOB_SENDS = 3
PACK_BYTES = 256 * MB
BROKER_SECONDS = 10
QUEUE_SECONDS = 3600
FETCH_SECONDS = 1800
FETCH_STALLED_SECONDS = 60

# A forge
FORGE_SECONDS = 120
FORGE_PAGES = 200
RATE_LIMIT_WAIT_SECONDS = 60
RATE_LIMIT_TRIES = 3
CHECK_REVISIONS = 2
"""How many revisions the failing checks of one pull request may start."""
COMMENT_LENGTH = 4 * KB
PULL_REQUEST_PART_LENGTH = 16 * KB

# Input to the built-in checks
TEXT_BYTES = 32 * MB
LISTED_FINDINGS = 100_000
TABLE_BYTES = 512 * MB
TITLE_ROWS = 50
"""How many lines are searched for a table's header."""
BASELINE_DRAWS = 3
CANDIDATES = 1_000_000
URL_TIMEOUT_SECONDS = 30

# Timeouts and delays
SANDBOX_START_SECONDS = 60
SEARCH_SECONDS = 10
KILL_GRACE_SECONDS = 2
METER_SECONDS = 0.1
"""How often a command is measured against ``max_memory`` and ``max_processes``."""
MEMORY_SHARE = 0.75
"""The default for ``max_memory``, as a share of the machine's memory."""
MEMORY_RESERVE = 0.04
MEMORY_WORTH_FREEING = 0.1
"""When less than the reserve is available, a command that uses more than this share is stopped."""
LOCK_WAIT_SECONDS = 60
STALE_LOCK_SECONDS = 2
BACKOFF_FIRST_SECONDS = 60
BACKOFF_LONGEST_SECONDS = 3600
SCHEDULER_SECONDS = 60
NOTIFY_WAIT_SECONDS = 3
NOTIFY_SEND_SECONDS = 30
NOTIFY_SENDER_SECONDS = 300

# Retries and retention
ROUNDS = 1000
REPLAYS = 5
REBUILDS = 10
"""How often a moved branch may force a cycle to build again without using an attempt."""
REWRITES = 2
"""How often a report's test is written again because no fix passes it, or a builder disputes it."""
RERUNS = 10
RUNS_KEPT = 500
RUNS_KEPT_BYTES = 256 * MB
LOOSE_OBJECTS = 256
"""The repository's loose objects are packed once there are this many."""
OBJECTS_PER_PACK = 10_000
PACKS = 16
OUTPUTS_KEPT = 60
OUTPUT_DAYS = 30
WORKSPACES_KEPT = 8
ENVIRONMENTS_KEPT = 8
ENVIRONMENT_BYTES = 20 * 1024 * MB
CACHE_SEED_BYTES = ENVIRONMENT_BYTES // 4
"""Build caches only grow, so one that is larger than this isn't carried to the next base."""
HISTORY_LAYERS = 12
"""How many layers a copy of the history may have before all but the lowest are packed as one."""
HISTORY_LAYERS_KEPT = 48
SHARE_COPY_BYTES = 2 * 1024 * MB
BATCH_PROCESSES_KEPT = 12
BATCH_PROCESS_SECONDS = 5
LOW_DISK_BYTES = 1 * MB
AMPLE_DISK_BYTES = 1024 * MB
AMPLE_DISK_SHARE = 0.1
"""A build is blamed for filling a disk only if this many bytes, or this share of it, were free."""
