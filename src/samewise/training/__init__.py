"""The one training loop and what it keeps on disk. Nothing here knows a kind of model."""
