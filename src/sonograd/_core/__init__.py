"""The rules that every operation obeys, each written once.

The functions here compile under TorchScript, which explains their plain style.
"""
