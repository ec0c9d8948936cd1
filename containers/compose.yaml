# Run containers/build first. Then one of:
#
#   containers/compose up --detach cpu
#   containers/compose up --detach jetson
#
# That script sets NANO_PLATFORM, AUDIO_GID, VIDEO_GID, RENDER_GID and NANO_MEMORY to suit the machine.
# Without it, set them yourself. Compose cannot look for cameras, so uncomment those that you have.
name: nano-edge

x-common: &common
  pull_policy: never
  restart: unless-stopped
  init: true
  network_mode: host
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  mem_limit: ${NANO_MEMORY:-0}  # 0 is no limit, and the memory plan then keeps to what is available.
  logging: {driver: local}
  environment: [NANO_TOKEN, HF_TOKEN, HF_HUB_DISABLE_PROGRESS_BARS=1]
  device_cgroup_rules: ["c 116:* rw"]  # Sound cards, including those that are plugged in later.
  # devices: [/dev/video0]

services:
  cpu:
    <<: *common
    profiles: [cpu]
    image: nano-edge:cpu
    command: serve ${NANO_OPTIONS:-}
    group_add: ["${VIDEO_GID:-44}", "${AUDIO_GID:-29}"]
    volumes:
      - data:/var/lib/nano-edge
      - /dev/snd:/dev/snd:ro

  jetson:
    <<: *common
    profiles: [jetson]
    image: nano-edge:${NANO_PLATFORM:-jetpack6}
    command: serve --device cuda ${NANO_OPTIONS:-}
    runtime: nvidia
    # The render group's number differs between boards, and a wrong one shows only as CUDA's error 801.
    # So without RENDER_GID, Docker refuses to start, for want of a group with this name.
    group_add: ["${VIDEO_GID:-44}", "${RENDER_GID:-RENDER_GID-is-not-set}", "${AUDIO_GID:-29}"]
    volumes:
      - data:/var/lib/nano-edge
      - /dev/snd:/dev/snd:ro
      - /etc/nv_tegra_release:/etc/nv_tegra_release:ro
      - /sys/firmware/devicetree/base/model:/tmp/nv_jetson_model:ro
      # For CSI cameras. The short form would put a folder in the socket's place if Docker started first.
      # - {type: bind, source: /tmp/argus_socket, target: /tmp/argus_socket}

volumes:
  data:
    name: nano-edge
