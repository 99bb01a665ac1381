"""Runs checks on other machines, through Celery and Redis.

``client`` is the driver's side and ``server`` the worker's. The package plugs into ``engine``, and
may import it and everything below it.
"""
