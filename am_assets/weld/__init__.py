"""Weld properties and a quality index from chemistry and process settings."""
