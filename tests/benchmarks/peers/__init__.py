"""The runtimes to compare with: LiteRT with XNNPACK for a TFLite model, and ONNX Runtime for an ONNX one."""
