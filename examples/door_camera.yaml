# Calls a webhook when somebody comes to the door and when they have left, with a picture, a sentence and a clip's path.
#   DOOR_CAMERA=rtsp://user:password@camera/stream DOOR_WEBHOOK=https://example.com/hook nano-edge run door_camera.yaml
#   nano-edge events door-incidents
version: 1
nodes:
  door: {type: VideoSource, video_input: "${DOOR_CAMERA}", interval: 0.5}
  alerts:
    type: Alerts
    rules:
      visitor: Is there a person in this picture?
    folder: door-incidents
  notify: {type: Webhook, url: "${DOOR_WEBHOOK}", picture: base64}
edges:
  - door -> alerts -> notify
