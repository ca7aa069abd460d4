"""The real YuNet, and a face model whose vector is the aligned face in 14 × 14 pixels."""

import shutil

import onnx


def write_face_models(folder, shared):
    shutil.copytree(shared / "face-detector", folder)
    pooling = onnx.helper.make_node("AveragePool", ["data"], ["fc1"], kernel_shape=[8, 8], strides=[8, 8])
    given = onnx.helper.make_tensor_value_info("data", 1, [1, 3, 112, 112])
    made = onnx.helper.make_tensor_value_info("fc1", 1, [1, 3, 14, 14])
    graph = onnx.helper.make_graph([pooling], "pixels", [given], [made])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)])
    onnx.save(model, folder / "pixels.onnx")
    return folder
