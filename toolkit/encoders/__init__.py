"""The networks that turn pictures into embeddings."""
