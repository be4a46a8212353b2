#version 450
// y = ACTIVATION(x * scale + shift), where the scale and the shift are rows 0 and 1 of scaling.comp's output.
// weights: those of snake.comp, if a snake takes the place of ACTIVATION

#define ARGUMENTS float slope; uint scaling_at;
#include "kernel.glsl"
#include "activation.glsl"

layout(constant_id = 6) const bool SNAKE = false;

void main() {
    int row;
    uint vec8;
    if (!find_output(row, vec8)) return;
    Tensor scaling = Tensor(scaling_at, 2, 0, y.channels, 0);
    Vec8 value = matrixCompMult(load(X_TYPE, x, row, vec8), load(F32, scaling, 0, vec8)) + load(F32, scaling, 1, vec8);
    store(row, vec8, SNAKE ? snake(value, parameter(2 * vec8), parameter(2 * vec8 + 1)) : activate(value, slope, vec8));
}
