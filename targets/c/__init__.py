"""C, built by the system compiler and loaded into this process."""
