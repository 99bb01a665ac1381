"""What the owner reads and decides."""
