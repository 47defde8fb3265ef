"""A bundle's or a hub model's Classifier and Encoder. Only `hub_pytorch` imports PyTorch."""
