"""The inbox as a web page. It needs the ``web`` extra."""
