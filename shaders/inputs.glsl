// The upload buffer, which the host fills with each piece's inputs as [channels, rows] of 32-bit words.

layout(set = 0, binding = 2) restrict readonly buffer Inputs { uint inputs[]; };

// For a kernel whose x is one of the graph's inputs. x.at then counts words of this buffer.
uint input_word(uint rows, uint row, uint channel) {
    return inputs[x.at + piece.base * x.rate * x.channels + channel * rows + row];
}
