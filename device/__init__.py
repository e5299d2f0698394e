"""C that runs around the model on the board."""
