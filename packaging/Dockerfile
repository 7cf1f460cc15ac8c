# The official PostgreSQL image with gpuforest added. UNTESTED: this file has never been built.
#
#   docker build -f packaging/Dockerfile --build-arg PG_MAJOR=18 -t gpuforest .
#   docker run --gpus all -e POSTGRES_PASSWORD=secret gpuforest

ARG PG_MAJOR=18
ARG CUDA_IMAGE=nvidia/cuda:13.0.0-devel-ubuntu22.04

FROM ${CUDA_IMAGE} AS cuda

FROM postgres:${PG_MAJOR}-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
	build-essential "postgresql-server-dev-$PG_MAJOR" rapidjson-dev libprotozero-dev \
	libflatbuffers-dev
COPY --from=cuda /usr/local/cuda/ /usr/local/cuda/
COPY . /src
RUN make -C /src clean && make -C /src -j"$(nproc)" && make -C /src install DESTDIR=/staged

# The CUDA runtime is linked statically, and the container toolkit mounts the host's driver.
FROM postgres:${PG_MAJOR}-bookworm
COPY --from=build /staged/ /
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
