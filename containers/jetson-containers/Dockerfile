#---
# name: nano-edge
# group: llm
# config: config.py
# depends: [python]
# requires: '>=36'
# test: test.sh
# notes: Language and vision models on a compiled 4-bit engine, with a web UI and an OpenAI-compatible server
#---
ARG BASE_IMAGE
FROM ${BASE_IMAGE}

RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
        espeak-ng gstreamer1.0-plugins-good gstreamer1.0-tools libegl1 libgles2 libportaudio2 \
 && rm -rf /var/lib/apt/lists/*

COPY --from=checkout . /tmp/nano-edge
RUN uv pip install --no-cache "/tmp/nano-edge[cuda,mqtt,voice]" && rm -rf /tmp/nano-edge

# jetson-containers mounts /data from the host.
ENV NANO_HOME=/data/nano-edge \
    HF_HOME=/data/models/huggingface \
    NVIDIA_VISIBLE_DEVICES=all
