"""The commands that need neither the station's loop nor the page."""
