"""Makes a model's tool calls fit their tools' schemas, whether or not it was trained to call tools."""
