"""A drawn scene that exercises the whole product."""
