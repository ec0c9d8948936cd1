"""The server, which has the web UI, its websocket, the OpenAI API, and health and metrics, all on one port."""
