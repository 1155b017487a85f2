"""Dagster: assets, jobs, the sensor and the schedule, and the processes that run them."""
