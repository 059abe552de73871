"""One controller for each of our kinds."""
