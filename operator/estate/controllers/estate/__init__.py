"""The Estate controller. Start at reconcile.py."""
