"""An engine and a head together: answers for pictures."""
