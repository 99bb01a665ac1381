"""Checkouts of a tree outside the owner's, and snapshots of what commands did to them."""
