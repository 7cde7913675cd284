"""The generator (i-StyleGAN): unpaired domains in, aligned tuples out."""
