"""Runs ONNX models in OpenVINO's own environment. Requests and answers are pickles on the standard streams."""

import os
import pickle
import sys

import openvino

# Whatever OpenVINO prints must stay out of the answers.
answers = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
core, compiled = openvino.Core(), None
while sys.stdin.buffer.peek():
    content, arrays = pickle.load(sys.stdin.buffer)
    try:
        if content:
            compiled = core.compile_model(core.read_model(content), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        answer = list(compiled(arrays).to_tuple())
    except RuntimeError as error:
        answer = error
    pickle.dump(answer, answers)
    answers.flush()
