"""`check key`: score outputs against an answer key that was written before they existed.

``key_file`` is the key, ``output`` finds things in one output, and ``marking`` scores each arm.
This package may import whatever ``checks`` may, and the other checks' readers.
"""
