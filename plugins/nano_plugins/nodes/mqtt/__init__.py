"""Nodes that take prompts from an MQTT broker and publish events to it. docs/mqtt.md is the manual."""
