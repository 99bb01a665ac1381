"""The owner's inbox as a web page on loopback.

It parses requests and renders pages, and leaves every decision to ``review`` and ``backlog``.
"""
