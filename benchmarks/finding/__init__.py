"""Finding by example: accuracy, the worth of review's order, speed and memory."""
