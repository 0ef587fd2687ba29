# podman build -t postern .    or    docker build -t postern -f Containerfile .
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY . .
RUN ./dev package

FROM ${BASE}
RUN --mount=type=bind,from=build,source=/src/build/packages,target=/packages \
    apt-get update \
 && apt-get install -y --no-install-recommends /packages/postern_*.deb \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 65532 postern \
 && useradd --uid 65532 --gid 65532 --no-log-init --home-dir /var/lib/postern postern \
 && install -d -o 65532 -g 65532 -m 700 /var/lib/postern /run/postern
ENV POSTERN_STATE_DIR=/var/lib/postern
USER 65532:65532
ENTRYPOINT ["postern"]
CMD ["--help"]
