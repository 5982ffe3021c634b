"""Saved games as arrays to train on."""
