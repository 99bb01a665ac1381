"""Git, through its plumbing alone."""
