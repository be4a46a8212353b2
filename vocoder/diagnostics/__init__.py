"""What `compare` and `bench` measure."""
