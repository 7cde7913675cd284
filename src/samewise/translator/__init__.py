"""The translator: StarGAN v2, taught by a generator's tuples."""
