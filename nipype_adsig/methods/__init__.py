"""The classification methods: each is an extractor plus an estimator."""
