"""Labels and descriptions as numbers: what an entity's text is, a pretrained encoder, and its cache."""
