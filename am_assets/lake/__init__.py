"""Storage, settings and the declarations that all pipelines share."""
