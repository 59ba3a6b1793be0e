# An OCR service that starts from a compiled cache, as a user other than root, and writes no file.
# Put PP-OCR's detector in models/det and its recogniser in models/rec, and then, in a clone:
#
#   docker build --file examples/service/Dockerfile --tag ocr .
#   docker run --read-only --publish 127.0.0.1:8000:8000 --env UPCREEK_TOKEN ocr

FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir '/source[ocr,serve]' && rm -r /source

COPY models /models
# Name the instruction set of each kind of x86-64 processor that the image may run on. On ARM, leave --isa out.
RUN chmod -R a+rX /models \
    && upcreek compile --ocr --detector /models/det --recognizer /models/rec --cache /cache --isa avx512 --isa avx2
ENV UPCREEK_CACHE=/cache

USER 10001
EXPOSE 8000
CMD ["upcreek", "serve", "--ocr", "--detector", "/models/det", "--recognizer", "/models/rec", "--host", "0.0.0.0"]
