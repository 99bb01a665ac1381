"""Is the gain real, and what does the score mean?"""
