"""Dropout in a rotated basis (Ioannou, 2017)."""
