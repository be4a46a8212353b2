// The buffer that the host fills before a window: each piece's features, as [channels, frames].

layout(set = 0, binding = 2) restrict readonly buffer Inputs { float inputs[]; };

// For a kernel whose x is the graph's input.
float feature(uint row, uint channel) { return inputs[piece.base * x.channels + channel * piece.frames + row]; }
