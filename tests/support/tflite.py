"""Running a .tflite file in LiteRT's own interpreter, and listing its operators."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

_KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def in_litert(content):
    """A function of arrays, which resizes one interpreter as an application would."""
    interpreter = Interpreter(model_content=content, num_threads=1)

    def run(*arrays):
        inputs = [item["index"] for item in interpreter.get_input_details()]
        for index, array in zip(inputs, arrays, strict=True):
            interpreter.resize_tensor_input(index, np.int32(array.shape), strict=True)
        interpreter.allocate_tensors()
        for index, array in zip(inputs, arrays):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(item["index"]) for item in interpreter.get_output_details()]

    return run


def builtins(content):
    """The operators of a .tflite file, in order."""
    return [kind for kind, _ in versioned_builtins(content)]


def versioned_builtins(content):
    model = schema.ModelT.InitFromPackedBuf(content)
    codes = (model.operatorCodes[item.opcodeIndex] for item in model.subgraphs[0].operators)
    return [(_KINDS[code.builtinCode], code.version) for code in codes]
