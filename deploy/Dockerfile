# From the repository's root:
#
#     docker build -f deploy/Dockerfile --target cpu -t chessprint:cpu .
#     docker build -f deploy/Dockerfile --target cuda -t chessprint:cuda .
#
# For --version to name the commit, add --build-arg BUILD_COMMIT=$(git rev-parse HEAD).
# To pack a binary that is built already, add --build-context build-cpu=FOLDER (or build-cuda).
ARG RUST_IMAGE=docker.io/library/rust:1.95-bookworm
ARG CPU_IMAGE=gcr.io/distroless/cc-debian12
ARG CUDA_BUILD_IMAGE=docker.io/nvidia/cuda:13.0.1-devel-ubuntu24.04
ARG CUDA_IMAGE=docker.io/nvidia/cuda:13.0.1-runtime-ubuntu24.04

FROM ${RUST_IMAGE} AS rust

FROM rust AS build-cpu
ARG BUILD_COMMIT
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip -o /chessprint target/release/chessprint

FROM ${CUDA_BUILD_IMAGE} AS build-cuda
ARG BUILD_COMMIT CUDA_COMPUTE_CAP=80
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup CUDA_HOME=/usr/local/cuda CARGO_TARGET_DIR=/target
ENV PATH=/usr/local/cargo/bin:$PATH
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
WORKDIR /source
COPY . .
RUN .ci/cuda cargo build --release --locked --features nccl && strip -o /chessprint /target/release/chessprint

FROM ${CUDA_IMAGE} AS cuda
COPY --from=build-cuda /chessprint /usr/local/bin/chessprint
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/chessprint"]

FROM ${CPU_IMAGE} AS cpu
COPY --from=build-cpu /chessprint /usr/local/bin/chessprint
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/chessprint"]
