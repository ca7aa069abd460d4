# From the repository's root: docker build --file deploy/Dockerfile --tag tagprop .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=fast,films,heic,raw,s3
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY tagprop tagprop
COPY flows flows
RUN python -m venv /opt/tagprop \
    && /opt/tagprop/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/tagprop /opt/tagprop
# New volumes take their owner from these folders.
RUN useradd --uid 1000 --create-home tagprop && install --directory --owner tagprop /data
USER tagprop
WORKDIR /home/tagprop
ENV PATH=/opt/tagprop/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/home/tagprop/.cache/numba \
    PREFECT_UI_STATIC_DIRECTORY=/home/tagprop/.cache/prefect-ui \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1
CMD ["tagprop", "--help"]
