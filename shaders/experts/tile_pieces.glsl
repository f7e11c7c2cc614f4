// How the threads share the STEP_PIECES pieces of each of a tile's rows, to stage them in shared
// memory. A kind is the rows of one format: both sides if their formats agree, or else one.
const uint KINDS = FORMAT_0 == FORMAT_1 ? 1 : 2, KIND_ROWS = 2 * TILE_ROWS / KINDS;
const uint MY_PIECES = VKMOE_CEIL(KIND_ROWS * STEP_PIECES, THREADS); // of each kind

#define EACH_PIECE(kind, mine) EACH(kind, KINDS) EACH(mine, MY_PIECES)

// For one of this thread's pieces: its row among those of both sides, and its index in the step.
uvec2 place_of(uint kind, uint mine) {
    const uint at = mine * THREADS + THREAD;
    return uvec2(kind * KIND_ROWS + at % KIND_ROWS, at / KIND_ROWS);
}

bool is_mine(uint mine) {
    return KIND_ROWS * STEP_PIECES % THREADS == 0 || place_of(0, mine).y < STEP_PIECES;
}

// The row in its matrix, and the words by which that matrix lies past the kind's first.
uvec2 row_and_words(uint kind, uint mine) {
    const uint row = place_of(kind, mine).x, side = KINDS == 2 ? kind : row / TILE_ROWS;
    return uvec2(matrix_row(side, row % TILE_ROWS), (side - kind) * (MATRIX_AT_1 - MATRIX_AT_0));
}

// Every thread loads, since a load under a condition is waited for at once. Past the row's end it
// is the last piece again, which adds nothing, because activations are zero there.
void fetch_piece(uint kind, uint mine, uint first_piece, inout Piece piece) {
    const uvec2 row = row_and_words(kind, mine);
    const uint index = min(first_piece + place_of(kind, mine).y % STEP_PIECES, PIECES - 1);
    load_piece(FORMAT_OF(kind), Words(weights), side_planes(kind), uvec3(row.x, index, row.y),
               uvec2(0), WHOLE, piece);
}
