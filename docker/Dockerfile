# Any Debian 12 will do as the base.
ARG BASE=debian:12.12-slim@sha256:d5d3f9c23164ea16f31852f95bd5959aad1c5e854332fe00f7b3a20fcc9f635c
FROM ${BASE}

# server (no torch), train (also hosts reward models) or vllm.
ARG EXTRA=server

# `code` runs programs with g++ and node. Triton, which comes with torch, needs Python's headers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates g++ libseccomp2 nodejs python3 python3-venv \
        $([ "$EXTRA" = server ] || echo python3-dev) \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && useradd --uid 10001 --no-create-home --home-dir /cache rewardline \
    && install --directory --owner rewardline --group rewardline /cache /runs

# Models and compiled kernels are cached under HOME, so one volume holds them all.
ENV PATH=/opt/venv/bin:/usr/local/bin:/usr/bin:/bin \
    HOME=/cache \
    PYTHONUNBUFFERED=1 \
    PIP_NO_CACHE_DIR=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=1

# The libraries come first, so that a change to the source does not fetch them again.
COPY docker/pins/${EXTRA}.txt /opt/pins.txt
RUN pip install --requirement /opt/pins.txt
COPY pyproject.toml README.md /opt/source/
COPY shared /opt/source/shared
COPY server /opt/source/server
COPY trainer /opt/source/trainer
RUN pip install --constraint /opt/pins.txt "/opt/source[${EXTRA}]"

USER 10001:10001
EXPOSE 8400
# Unlike urllib, http.client ignores HTTP_PROXY. The start period allows for a model's download.
HEALTHCHECK --interval=10s --timeout=10s --start-period=30m CMD ["python", "-c", \
    "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8400); c.request('GET', '/ready'); exit(c.getresponse().status != 200)"]
# This needs REWARDLINE_API_KEY, so that a published port is never open by accident.
CMD ["rewardline", "serve", "--host", "0.0.0.0"]
