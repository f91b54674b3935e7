"""What every plugin stands on. Nothing here knows any science."""
