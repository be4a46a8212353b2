"""A page that works offline, for listening to several versions of the same clips."""
