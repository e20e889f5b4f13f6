FROM python:3.13-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && rm -r /source \
    && useradd --create-home --uid 10001 rec

USER 10001
WORKDIR /home/rec
ENV NUMBA_CACHE_DIR=/home/rec/numba OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1

# Compile the numeric code here, once, instead of in every container.
RUN python -m stream_rec.local.warmup

ENTRYPOINT ["stream-rec"]
CMD ["--help"]
