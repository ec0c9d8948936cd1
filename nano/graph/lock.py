"""The one lock that guards the nodes, edges and queues of all graphs."""

import threading

graph_lock = threading.Condition()
"""With a single lock, "who waits for whom" and "is anything left to do" have exact answers.

It is also the condition that is notified at each change. A plugin's own code never runs under it.
"""
