// Lets one tile take the positions of several pieces. A stream's push has too few to fill a tile, and each
// tile reads all of its columns' weights.
//
// A run is every dilation-th step of one piece, and then TAPS - 1 positions that only its taps read.
// The runs of all pieces lie end to end, and the tiles cut them up.

uint first_position;

// As find_tile().
bool find_packed_tile(uint positions, uint tile_vec8s, out uint column) {
    uint across = (column_vec8s() + tile_vec8s - 1) / tile_vec8s;
    first_position = group_index() / across * positions;
    column = group_index() % across * tile_vec8s;
    return first_position <= last_position;
}

// Makes the piece of one of the tile's positions the current one, and returns the position's step.
int locate(uint position) {
    position = min(first_position + position, last_position);
    uint run = position / run_length;
    piece_index = run / dilation;
    return int(uint(first_row() + trim) / phases() + run % dilation + position % run_length * dilation);
}
