# Asks about each photo, and logs the answers.
version: 1
nodes:
  door: {type: VideoSource, video_input: "${PHOTOS}", every_frame: true}
  ask:
    type: FrameQuery
    model: "${MODEL}"  # a tiny random one
    prompts: ["Is the café open?"]
    choices: [yes, no]
    system_prompt: "It costs $${PRICE}."
  answered: {type: EventFilter, words: ["yes", "no"]}
  log: {type: EventLog, folder: events, quota: 1MB}
edges:
  - door -> ask
  - {path: ask -> answered, policy: block}
  - answered -> log
