"""The one lock that guards the nodes, edges and queues of all graphs."""

import threading

graph_lock = threading.Condition()
"""Guards all graphs. One lock lets the checks for a deadlock and for an idle graph see a consistent state.

It is also the condition that is notified at each change. A plugin's own code never runs under it.
"""
