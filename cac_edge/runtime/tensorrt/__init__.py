"""The TensorRT backend: builder, engine cache, CUDA memory and execution."""
