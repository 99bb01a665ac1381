"""An unattended cycle driver with approval gates.

Programs use the command line and its JSON. Every module in this package is internal.
"""

__all__ = ["__version__"]
__version__ = "0.3.0"
