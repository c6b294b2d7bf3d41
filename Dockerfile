# By default torch is its CUDA build, which also runs on the CPU. For a smaller image, for CPUs only, give the address
# of PyTorch's CPU wheels:  docker build -t wsiseg --build-arg TORCH_INDEX=... .
FROM python:3.11-slim
ARG TORCH_INDEX

COPY pyproject.toml constraints.txt README.md LICENSE sample_data/synthetic-he.svs /src/
COPY wsiseg /src/wsiseg
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} --requirement /src/constraints.txt \
    && pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && useradd --uid 1000 --create-home wsiseg

USER 1000
# A first run compiles the per-pixel loops, so that containers need not.
RUN wsiseg run /src/synthetic-he.svs --output /tmp/first-run --workers 1 && rm -r /tmp/first-run
WORKDIR /data
ENTRYPOINT ["wsiseg"]
CMD ["--help"]
