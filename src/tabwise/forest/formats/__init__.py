"""Other libraries' model files: reading LightGBM and XGBoost, writing LightGBM and ONNX."""
