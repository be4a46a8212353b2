"""What models take, mels or a codec's tokens, and how each becomes the features that a graph reads."""
