"""Real models as ONNX files, imported by tensorc and timed beside the peers."""
