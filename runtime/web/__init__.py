"""`fewsight serve`: a page and an HTTP API over a running stream."""
