"""Gets tool calls out of a model that fit their tools' schemas, whether or not it was trained to make them."""
