# By default torch is its CUDA build, which also runs on the CPU. For a smaller image, for CPUs only, give the address
# of PyTorch's CPU wheels:  docker build -t wsiseg --build-arg TORCH_INDEX=... .
FROM python:3.14-slim
ARG TORCH_INDEX

COPY pyproject.toml README.md LICENSE sample_data/synthetic-he.svs /src/
COPY wsiseg /src/wsiseg
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch \
    && pip install --no-cache-dir /src \
    && useradd --uid 1000 --create-home wsiseg

# A first run compiles the per-pixel loops, so that containers need not. numba reads them only from a folder that it
# may also write to, and a container may run as any user.
ENV NUMBA_CACHE_DIR=/var/cache/wsiseg
RUN wsiseg run /src/synthetic-he.svs --output /tmp/first-run --workers 1 \
    && rm -r /tmp/first-run \
    && chmod -R a+rwX "$NUMBA_CACHE_DIR"

USER 1000
WORKDIR /data
ENTRYPOINT ["wsiseg"]
CMD ["--help"]
