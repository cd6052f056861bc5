"""The sequence network. It needs PyTorch, which is an extra."""
