# Says aloud when somebody comes to the door, and when the camera is lost. It needs the voice extra.
#   DOOR_CAMERA=/dev/video0 nano-edge run announcer.yaml
version: 1
nodes:
  door: {type: VideoSource, video_input: "${DOOR_CAMERA}", interval: 0.5}
  alerts:
    type: Alerts
    rules:
      visitor: Is there a person in this picture?
  say:
    type: TextToSpeech
    template:
      start.visitor: Somebody is at the door.
      end.visitor: "They have left after {duration} seconds."
  speaker: {type: Speaker}  # or {type: Speaker, file: announcements.wav}
edges:
  - door -> alerts -> say -> speaker
