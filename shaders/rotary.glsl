// In each head, turns channel i with channel i + size / 2 by an angle of i and the row's place in its block.
// weights: [period, (cos, sin), size / 2]

// For a tensor of x's type.
Octet turned(Tensor tensor, int row, uint octet, uint period, uint half_octets) {
    bool upper = octet / half_octets % 2 == 1;
    Octet own = load(X_TYPE, tensor, row, octet);
    Octet partner = load(X_TYPE, tensor, row, upper ? octet - half_octets : octet + half_octets) * (upper ? 1.0 : -1.0);
    uint at = row % period * 2 * half_octets + octet % half_octets;
    return matrixCompMult(own, parameter(at)) + matrixCompMult(partner, parameter(at + half_octets));
}
