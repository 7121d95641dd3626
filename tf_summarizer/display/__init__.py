"""Plots, tables and the HTML page. They take plain data."""
