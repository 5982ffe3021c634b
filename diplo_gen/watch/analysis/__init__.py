"""Figures and reports from run folders."""
