"""Stand-ins for the vocoder of a running TTS system. Each imports the library that it stands in for."""
