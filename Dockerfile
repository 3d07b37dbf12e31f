FROM python:3.11-slim

RUN --mount=target=/source pip install --no-cache-dir /source \
    && useradd --uid 10001 --home-dir /data --create-home comity \
    && install --directory --owner comity /var/cache/comity
USER 10001
WORKDIR /data
ENV NUMBA_CACHE_DIR=/var/cache/comity COMITY_HOST=0.0.0.0 COMITY_PORT=8000

# Compiles for this processor. On another kind, the first start compiles again.
RUN python -c "from comity.server.options import ServerOptions as S; from comity.server.live import LiveModel as L; L(S())"

EXPOSE 8000
HEALTHCHECK --start-period=90s CMD python -c "import http.client as h; c = h.HTTPConnection('127.0.0.1', $COMITY_PORT); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"
ENTRYPOINT ["comity"]
CMD ["serve"]
