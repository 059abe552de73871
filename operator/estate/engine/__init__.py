"""Gathers facts and carries out a plan. It knows no Kopf and no queue, so `estate plan` uses it too."""
