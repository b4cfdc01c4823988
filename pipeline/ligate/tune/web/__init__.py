"""The tuning page, the state that it shows, and its server."""
