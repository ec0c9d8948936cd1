"""The built-in graph nodes. `nano_plugins` exports them under their public names."""
