"""Finding the frames of a raw run, whatever its files, and reading them."""
