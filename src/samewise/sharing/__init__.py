"""Taking a model elsewhere: ONNX, a folder for the hub, and videos."""
