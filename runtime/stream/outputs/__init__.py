"""Where a run's steps go."""
