"""The one training loop, with its optimisers, losses and checkpoints."""
