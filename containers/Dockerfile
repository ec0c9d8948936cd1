# One file for every platform: containers/build chooses the arguments.
# Plain Ubuntu serves a Jetson too. nano needs only the driver, and NVIDIA's runtime mounts the host's.
ARG BASE=ubuntu:24.04

FROM $BASE AS system
ARG GPU=""
# gcc links a model's kernels on its first use. NVIDIA's camera plugins need EGL. Voices need espeak-ng.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates espeak-ng gcc gstreamer1.0-plugins-good gstreamer1.0-tools libc6-dev libportaudio2 python3 \
        ${GPU:+gstreamer1.0-plugins-bad libegl1 libgles2} \
 && rm -rf /var/lib/apt/lists/*

FROM system AS build
ARG GPU=""
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3-venv
COPY . /source
RUN python3 -m venv /opt/nano-edge && /opt/nano-edge/bin/pip install --no-cache-dir "/source[mqtt,voice${GPU:+,cuda}]"

FROM system
ARG GPU=""
COPY --from=build /opt/nano-edge /opt/nano-edge
COPY containers/healthcheck /usr/local/bin/
RUN useradd --uid 10050 --user-group --no-log-init --home-dir /var/lib/nano-edge nano-edge \
 && install -d -o nano-edge -g nano-edge /var/lib/nano-edge

ENV PATH=/opt/nano-edge/bin:$PATH \
    HOME=/var/lib/nano-edge \
    NANO_HOME=/var/lib/nano-edge \
    HF_HOME=/var/lib/nano-edge/huggingface \
    PYTHONFAULTHANDLER=1 \
    NVIDIA_VISIBLE_DEVICES=${GPU:+all} \
    NVIDIA_DRIVER_CAPABILITIES=${GPU:+compute,graphics,utility,video}
USER 10050:10050
WORKDIR /var/lib/nano-edge
VOLUME /var/lib/nano-edge

# The start period allows for a first download, and ends at the first success.
HEALTHCHECK --interval=30s --timeout=15s --start-period=2h CMD ["healthcheck"]
ENTRYPOINT ["nano-edge"]
CMD ["serve"]
