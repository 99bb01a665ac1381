"""`check key`: score outputs against an answer key that was written before they existed.

``key_file`` models the key, ``output`` searches one output, and ``marking`` scores each arm.
This package may import whatever ``checks`` may, and the other checks' readers.
"""
