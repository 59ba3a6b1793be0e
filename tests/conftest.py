import os

from tools.cache import cache_folder

# The tests compile thousands of kernels, which have no place in the cache of the user's own models.
os.environ.setdefault("UPCREEK_CACHE", str(cache_folder("tests")))
# OpenVINO and ONNX Runtime would report usage to outside hosts.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")
