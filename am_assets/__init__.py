"""A quality platform for additive manufacturing and welding."""
