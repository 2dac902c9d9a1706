"""The one training loop, with its tasks and checkpoints."""
