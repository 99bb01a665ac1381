"""Checks on generated text: was a name or a number made up, and is the format kept?"""
