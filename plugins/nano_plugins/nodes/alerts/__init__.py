"""The Alerts node, which turns answers and detections about single frames into incidents."""
