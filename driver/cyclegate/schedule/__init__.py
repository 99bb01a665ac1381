"""Running the loop unattended: cron and systemd entries, the heartbeat, and notifications.

The package may import ``backlog``, ``engine`` and everything below them.
"""
