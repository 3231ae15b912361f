# Build from the checkout's root: docker build -f engines/Dockerfile -t cac-edge .
# engines/README.md gives BASE and TARGET for GPUs and Jetsons.
ARG BASE=ubuntu:24.04
FROM ${BASE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates python3 python3-venv \
        gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good \
        gstreamer1.0-plugins-bad \
    && rm -rf /var/lib/apt/lists/*

ARG TARGET=cpu
ARG EXTRAS=web,mqtt
RUN --mount=type=bind,target=/src PIP_NO_CACHE_DIR=1 bash /src/engines/install.sh "${TARGET}" /opt/cac-edge

RUN useradd --system --groups video --create-home --home-dir /var/lib/cac-edge cac-edge
USER cac-edge
WORKDIR /var/lib/cac-edge
# The set-up, the totals and the engines, which are built on the device at the first start.
VOLUME /var/lib/cac-edge
ENV PATH=/opt/cac-edge/bin:${PATH} \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video

EXPOSE 8080
HEALTHCHECK --start-period=10m CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
# A published port reaches no loopback listener, so this needs CAC_EDGE_TOKEN. Arguments add to it.
ENTRYPOINT ["cac-edge", "serve", "--config", "/var/lib/cac-edge/setup.yaml", "--host", "0.0.0.0"]
CMD []
