"""Rewards and returns."""
