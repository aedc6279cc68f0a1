"""The likelihood of a two-valued label whose true class is latent."""
