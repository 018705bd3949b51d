"""Builders of tables. They work in float64 on the CPU, whatever PyTorch's default dtype and device are."""
