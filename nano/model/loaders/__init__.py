"""Each loader checks a model against the memory plan, and opens it on one kind of engine."""
