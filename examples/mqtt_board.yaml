# A board reports visitors to a broker. What its small model is unsure of goes to a larger one on another machine.
#   DOOR_CAMERA=/dev/video0 BROKER=mqtt://hub.local BROKER_PASSWORD=... \
#   SERVER=http://workstation:8000/v1 SERVER_MODEL=Qwen/Qwen3-VL-8B-Instruct nano-edge run mqtt_board.yaml
version: 1
nodes:
  door: {type: VideoSource, video_input: "${DOOR_CAMERA}", interval: 0.5}
  gate: {type: FrameGate}
  ask:
    type: FrameQuery
    model: HuggingFaceTB/SmolVLM-500M-Instruct  # without a name, under `serve` it would share the remote model
    prompts: Is there a person in this picture?
    choices: [yes, no]
  sure: {type: EventFilter, at_least: {probabilities.yes: 0.9}}
  unsure: {type: EventFilter, at_least: {probabilities.yes: 0.5, probabilities.no: 0.1}}
  look-closer:
    type: FrameQuery
    model: "${SERVER_MODEL}"
    load: {base_url: "${SERVER}"}
    prompts: Describe what you see in one sentence.
    max_new_tokens: 40
  report:
    type: MqttOutput
    broker: "${BROKER}"
    username: door
    password: "${BROKER_PASSWORD}"
    topic: door/events
    status_topic: door/status
edges:
  - door -> gate -> ask -> sure -> report
  # With a camera, a slow server skips to the newest frame, and never holds up the board's own reports.
  - ask -> unsure -> look-closer -> report
