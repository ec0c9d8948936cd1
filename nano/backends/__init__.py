"""A backend turns messages into a streaming reply, on a local engine or on a remote server."""
