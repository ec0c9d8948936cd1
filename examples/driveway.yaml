# Shows a driveway in Home Assistant: parked cars, passing cars, and people at night. The Live view can redraw the zones.
#   CAMERA=rtsp://user:password@camera/stream BROKER=mqtt://user:password@hub nano-edge serve --graph driveway.yaml
version: 1
nodes:
  driveway: {type: VideoSource, video_input: "${CAMERA}", interval: 0.2}
  alerts:
    type: Alerts
    rules:
      parked:
        detect: a car
        zone: [[0.2, 0.5], [0.8, 0.5], [1, 1], [0, 1]]
        start_after: 10
        end_after: 30
      traffic: {detect: a car, line: [0.5, 0, 0.5, 0.5]}
      prowler:
        question: Is there a person in this picture?
        masks: [[0, 0, 1, 0.3]]  # the pavement
        hours: "22:00-06:00"
  home: {type: HomeAssistant, broker: "${BROKER}"}
edges:
  - driveway -> alerts -> home
