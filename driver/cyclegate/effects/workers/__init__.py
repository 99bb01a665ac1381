"""Reaching other machines, through Celery and Redis. None of it knows what a check is."""
