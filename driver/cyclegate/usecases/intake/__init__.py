"""How a cycle and its work come in."""
