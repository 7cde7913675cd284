"""Network pieces and augmentation that any kind of model can use."""
