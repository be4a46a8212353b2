#version 450
// y = ACTIVATION((x - mean) / sqrt(variance + epsilon) * gain + bias), with the statistics of each group of
// `size` channels over the whole clip. A workgroup takes a band: the fewest groups that fill whole vec8s.
// weights: gain, bias, each [channels]

#define ARGUMENTS uint size, band_vec8s; float epsilon;
#include "kernel.glsl"
#include "activation.glsl"
#include "row_reduce.glsl"
#include "values.glsl"

const uint AHEAD = 4;  // vec8s that an invocation reads together, since few workgroups hide little latency

// Some neighbouring vec8s of every row. Its items are those vec8s, numbered row by row.
struct Strip {
    uint first, width;
};

uint items(Strip strip) { return uint(clip_rows(x)) * strip.width; }
uint vec8_of(Strip strip, uint item) { return strip.first + item % strip.width; }

void read(Strip strip, uint first_item, out Stored ahead[AHEAD]) {
    [[unroll]] for (uint i = 0; i < AHEAD; i++) {
        uint item = first_item + i * THREADS;
        ahead[i] = fetch_input(int(item / strip.width), vec8_of(strip, item));
    }
}

// 1 for the vec8's channels that belong to the group which begins at `start`, and 0 for the others.
Vec8 members(uint vec8, uint start) {
    uvec4 place = 8 * vec8 + uvec4(0, 1, 2, 3) - start;
    return Vec8(vec4(lessThan(place, uvec4(size))), vec4(lessThan(place + 4, uvec4(size))));
}

// The group's mean and 1 / deviation. Welford's update needs one pass, and a large mean costs it no accuracy.
vec2 statistics(uint start) {
    Strip strip = Strip(start / 8, (start + size + 7) / 8 - start / 8);
    float pivot = value_at(x, 0, start), count = 0.0, mean = 0.0, squares = 0.0;
    // All invocations make the same turns. On SwiftShader, the sums of one that leaves early become NaN.
    for (uint turn = 0; turn < items(strip); turn += AHEAD * THREADS) {
        uint first = turn + own_thread();
        Stored ahead[AHEAD];
        read(strip, first, ahead);
        float added = 0.0, sum = 0.0, sum_of_squares = 0.0;
        [[unroll]] for (uint i = 0; i < AHEAD; i++) {
            uint item = first + i * THREADS;
            Vec8 counted = item < items(strip) ? members(vec8_of(strip, item), start) : ZEROS;
            Vec8 deviation = matrixCompMult(unpack(X_TYPE, ahead[i]) - pivot - mean, counted);
            added += total(counted);
            sum += total(deviation);
            sum_of_squares += total(matrixCompMult(deviation, deviation));
        }
        count += added;
        mean += sum / max(count, 1.0);
        squares += sum_of_squares - sum * sum / max(count, 1.0);
    }
    float values = float(clip_rows(x)) * float(size), overall = row_sum(count * mean) / values;
    float variance = row_sum(squares + count * (mean - overall) * (mean - overall)) / values;
    // inversesqrt() of an infinite variance may give 0, which would hide the overflow, so pass it on.
    return vec2(pivot + overall, not_finite(vec4(variance)).x ? variance : inversesqrt(max(variance, 0.0) + epsilon));
}

shared vec2 found[8];  // the statistics of the band's groups

Vec8 normalised(Vec8 value, uint vec8, uint band_start) {
    if (size % 8 == 0) return (value - found[0].x) * found[0].y;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        vec2 own = found[(min(8 * vec8 + i, y.channels - 1) - band_start) / size];
        value[i / 4][i % 4] = (value[i / 4][i % 4] - own.x) * own.y;
    }
    return value;
}

void main() {
    uint first_vec8 = group_index() * band_vec8s, band_start = 8 * first_vec8;
    if (first_vec8 >= vec8s(y) || first_row() >= end_row()) return;
    Strip band = Strip(first_vec8, min(band_vec8s, vec8s(y) - first_vec8));
    for (uint start = band_start; start < min(band_start + 8 * band_vec8s, y.channels); start += size) {
        vec2 group = statistics(start);
        if (own_thread() == 0) found[(start - band_start) / size] = group;
    }
    barrier();

    for (uint first = own_thread(); first < items(band); first += AHEAD * THREADS) {
        Stored ahead[AHEAD];
        read(band, first, ahead);
        [[unroll]] for (uint i = 0; i < AHEAD; i++) {
            uint item = first + i * THREADS, vec8 = vec8_of(band, item);
            if (item < items(band)) {
                Vec8 value = normalised(unpack(X_TYPE, ahead[i]), vec8, band_start);
                value = matrixCompMult(value, parameter(vec8)) + parameter(vec8s(y) + vec8);
                store(int(item / band.width), vec8, activate(value, 1.0, vec8));
            }
        }
    }
}
