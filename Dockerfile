# CPU:   docker build -t wsiseg .
# CUDA:  docker build -t wsiseg:cuda --build-arg TORCH_BUILD=cu130 .
# torch's CUDA builds bring their own libraries, so both start from the same base.
FROM python:3.11-slim
ARG TORCH_BUILD=cpu
ARG TORCH_INDEX

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY wsiseg /src/wsiseg
COPY sample_data/synthetic-he.svs /src/
# The run at the end compiles the per-pixel loops, so that no container has to.
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && wsiseg run /src/synthetic-he.svs --output /src/first-run --workers 1 \
    && rm -r /src \
    && useradd --uid 1000 --create-home wsiseg

USER 1000
WORKDIR /data
ENTRYPOINT ["wsiseg"]
CMD ["--help"]
