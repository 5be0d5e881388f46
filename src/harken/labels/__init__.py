"""Reading and writing labels, detections and scores."""
