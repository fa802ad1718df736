"""Config files as one flat, canonical set of entities; diffs; masking. Pure."""
