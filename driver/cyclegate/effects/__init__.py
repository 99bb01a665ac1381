"""Everything that touches git, files, processes or the network."""
