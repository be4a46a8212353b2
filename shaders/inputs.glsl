// The upload buffer, in which the host lays out each input as [channels, input_rows] of 32-bit words.
// A kernel that includes this has the argument `input_rows`.

layout(set = 0, binding = 2) restrict readonly buffer Inputs { uint inputs[]; };

// For a kernel whose x is one of the graph's inputs. x.at then counts words of this buffer.
uint input_word(int row, uint channel) { return inputs[x.at + channel * input_rows + row_index(x, row)]; }
