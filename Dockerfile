FROM python:3.13-slim

# Nextflow needs ps to follow a task.
RUN apt-get update && apt-get install -y --no-install-recommends procps && rm -rf /var/lib/apt/lists/*
COPY . /src
RUN pip install --no-cache-dir --constraint /src/requirements.lock '/src[gcs]' && rm -rf /src

# The kernels are compiled now, for any x86-64 processor, so that jobs can run with a read-only root.
ENV LIGATE_CACHE_DIR=/opt/ligate
RUN ligate compile && chmod -R a+rX /opt/ligate

RUN useradd --create-home ligate
USER ligate
CMD ["ligate", "--help"]
