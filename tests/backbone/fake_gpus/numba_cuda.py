"""Only its presence is tested."""
