"""What the driver does: registering, the steps, the loop, approval and audit."""
