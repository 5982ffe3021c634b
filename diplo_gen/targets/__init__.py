"""Rewards and advantages: pure functions."""
