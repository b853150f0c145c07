"""Every operator at a small and a large size. Each module lists those of one family."""
