"""What turns a plain-PyTorch reference into a fused operation, and what the kernels of a device share."""
