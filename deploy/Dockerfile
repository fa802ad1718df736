# From the repository's root: docker build -f deploy/Dockerfile -t kongtui:0.1.0 .
FROM python:3.11-slim
COPY pyproject.toml README.md /src/
COPY kongtui /src/kongtui
COPY tui /src/tui
COPY engine /src/engine
RUN pip install --no-cache-dir /src
ENV HOME=/tmp PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["kongtui"]
