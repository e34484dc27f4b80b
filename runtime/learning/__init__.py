"""Learning on the job: corrections of journalled events, and groups of them to review."""
