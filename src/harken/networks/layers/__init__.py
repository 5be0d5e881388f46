"""The parts that the networks share."""
