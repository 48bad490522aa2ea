# Build from the repository's root: docker build -f deploy/Dockerfile -t agent-sidecar .
FROM python:3.12-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/sidecar \
 && /opt/sidecar/bin/pip install --no-cache-dir --constraint constraints.txt .
# The image holds the encoder, so that a container needs no way to the model hub.
RUN /opt/sidecar/bin/python -m sidecar.signals.text.encoder_files /opt/sidecar/encoder

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data sidecar \
 && install --directory --owner sidecar --group sidecar /data
COPY --from=build /opt/sidecar /opt/sidecar
ENV PATH=/opt/sidecar/bin:$PATH SIDECAR_DATA_DIR=/data SIDECAR_LOG_FORMAT=json \
    SIDECAR_READER_ENCODER=/opt/sidecar/encoder
USER 10001:10001
WORKDIR /data
VOLUME /data
ENTRYPOINT ["sidecar"]
CMD ["up"]
