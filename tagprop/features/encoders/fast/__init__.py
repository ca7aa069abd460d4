"""The preset `fast`: SigLIP in 8 bits and with merged patches, on ONNX Runtime."""
