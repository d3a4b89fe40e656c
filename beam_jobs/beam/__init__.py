"""The thin Beam layer: each transform connects one step's plain function to a pipeline."""
