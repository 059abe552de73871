"""Finds out about orphans and strays, and deletes, withdraws or releases them."""
