"""What the lowerings of both formats share."""
