"""Shares one engine among many jobs. The modules are best read in this order:

- `job`: what the scheduler asks of a piece of work.
- `loop`: the thread, and what other threads may call. They hand over work through `work_queue`.
- `runner`: the life of a job. `admission` decides which jobs get pages, and `time_share` whose turn it is.
- `batching`: the rows of one step.
- `encoding` and `tile_loader`: from a picture's keys to its rows in the media store.
- `edits`: the other changes to cached rows.
"""
