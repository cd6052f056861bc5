FROM python:3.12-slim-bookworm AS build
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
# Annoy would otherwise compile for the builder's processor, and crash on an older one.
ENV ANNOY_COMPILER_ARGS=-D_CRT_SECURE_NO_WARNINGS,-fpermissive,-O3,-ffast-math,-fno-associative-math,-DANNOYLIB_MULTITHREADED_BUILD,-std=c++14
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY buyagain buyagain
COPY training training
COPY service service
COPY cli cli
RUN python -m venv /opt/buyagain && /opt/buyagain/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.12-slim-bookworm
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home buyagain \
    && install -d -o buyagain /var/lib/buyagain
COPY --from=build /opt/buyagain /opt/buyagain
# The working folder holds the models, the compiled kernels and, by default, the database.
ENV PATH=/opt/buyagain/bin:$PATH NUMBA_CACHE_DIR=/var/lib/buyagain/kernels
WORKDIR /var/lib/buyagain
VOLUME /var/lib/buyagain
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=120s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=2); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["buyagain"]
CMD ["serve", "--host", "0.0.0.0"]
