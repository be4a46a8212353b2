#version 450
// In each head, turns channel i with channel i + size / 2 by an angle of i and the row's place in its block.
// weights: [period, (cos, sin), size / 2]

#define ARGUMENTS uint period, half_octets;
#include "kernel.glsl"

void main() {
    int row;
    uint octet;
    if (!find_output(row, octet)) return;
    bool upper = octet / half_octets % 2 == 1;
    Octet own = load(X_TYPE, x, row, octet);
    Octet partner = upper ? load(X_TYPE, x, row, octet - half_octets) : -load(X_TYPE, x, row, octet + half_octets);
    uint at = row % period * 2 * half_octets + octet % half_octets;
    store(row, octet, matrixCompMult(own, parameter(at)) + matrixCompMult(partner, parameter(at + half_octets)));
}
