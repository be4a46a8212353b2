#version 450
// y = x, turned as rotary.glsl says.

#define ARGUMENTS uint period, half_octets;
#include "kernel.glsl"
#include "rotary.glsl"

void main() {
    int row;
    uint octet;
    if (find_output(row, octet)) store(row, octet, turned(x, row, octet, period, half_octets));
}
