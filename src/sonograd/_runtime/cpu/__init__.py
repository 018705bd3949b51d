"""What the CPU kernels share.

They vectorise across frames: a *tile* holds ``LANES`` frames side by side, so that every step of an FFT is the same
arithmetic in each lane, and a tile stays in cache from the window to the result.
"""
