"""Every limit, by name. Each is set well above real use; docs/limits.md lists them."""

KB = 1024
MB = 1024 * KB

# Policy and cycle files
CONFIG_BYTES = 1 * MB
NESTING = 64
ID_LENGTH = 100
PATTERN_LENGTH = 4 * KB
DURATION_SECONDS = 366 * 24 * 3600

# One change
CHANGE_FILES = 50_000
CHANGE_BYTES = 1024 * MB
FILE_BYTES = 256 * MB
RECORD_BYTES = 32 * MB

# What a command writes
OUTPUT_HEAD_BYTES = 2 * MB
OUTPUT_TAIL_BYTES = 2 * MB
REPORT_BYTES = 32 * MB
FINDINGS = 10_000

# What is repeated to a builder, shown to the owner, or kept in the log
FEEDBACK_OUTPUT_BYTES = 8 * KB
FEEDBACK_DIFF_BYTES = 32 * KB
REVIEW_DIFF_BYTES = 16 * MB
REASON_PATHS = 200
NOTE_LENGTH = 16 * KB

# Input to the built-in checks
TEXT_BYTES = 32 * MB
TABLE_BYTES = 512 * MB
URL_TIMEOUT_SECONDS = 30

# Waiting
KILL_GRACE_SECONDS = 2
LOCK_WAIT_SECONDS = 60
STALE_LOCK_SECONDS = 2
BACKOFF_FIRST_SECONDS = 60
BACKOFF_LONGEST_SECONDS = 3600

# How much one run repeats, and keeps
REPLAYS = 5
OUTPUTS_KEPT = 60
LOW_DISK_BYTES = 1 * MB
