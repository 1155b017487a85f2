"""Overheating in laser powder bed fusion, from high-speed video."""
