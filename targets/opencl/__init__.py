"""OpenCL, built and run through PyOpenCL."""
