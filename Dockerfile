FROM python:3.11-slim-bookworm AS build
WORKDIR /src
RUN python -m venv /opt/rebalancer
COPY requirements.txt ./
RUN /opt/rebalancer/bin/pip install --no-cache-dir --no-deps --only-binary=:all: -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY rebalancer ./rebalancer
RUN /opt/rebalancer/bin/pip install --no-cache-dir --no-deps . \
    && /opt/rebalancer/bin/pip check \
    && /opt/rebalancer/bin/pip uninstall --yes pip setuptools

FROM python:3.11-slim-bookworm
COPY --from=build /opt/rebalancer /opt/rebalancer
# One BLAS thread: numpy would start one for each core of the node, and uses none of them.
ENV PATH=/opt/rebalancer/bin:$PATH OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["/opt/rebalancer/bin/rebalancer"]
CMD ["--help"]
