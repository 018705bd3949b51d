"""The rules that every operation obeys, each written once, and the STFT that they all share.

The functions here compile under TorchScript, which explains their plain style.
"""
