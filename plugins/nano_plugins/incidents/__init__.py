"""The records of incidents, which the nodes write, and which the commands and the Live view read."""
