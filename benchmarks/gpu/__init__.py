"""Times OpenCL on a GPU beside PyTorch on CUDA. Run `python -m benchmarks.gpu --help`."""
