/* Deals frames out in a seeded order, and holds copies of those that make up one step. */
#include "api/fit/batches.h"

#include <stdlib.h>
#include <string.h>

#include "api/fit/frames.h"
#include "base/error.h"
#include "runtime/gpu/embedded/gpu_motion.h"

/* Fisher and Yates's shuffle. Checkpoints rely on its order never changing. */
static void shuffle(Deck *deck, uint64_t pass) {
    deck->pass = pass;
    for (size_t i = 0; i < deck->count; i++) {
        unsigned words[4] = {(unsigned)i, deck->stream, (unsigned)pass, (unsigned)(pass >> 32)};
        motion_scramble(words, deck->seed);
        size_t other = ((uint64_t)words[0] << 32 | words[1]) % (i + 1);
        deck->cards[i] = deck->cards[other];
        deck->cards[other] = i;
    }
}

gradyn_status deck_create(Deck *deck, size_t count, uint64_t seed, uint32_t stream, gradyn_error *error) {
    *deck =
        (Deck){.count = count, .cards = calloc(count, sizeof *deck->cards), .seed = seed, .stream = stream};
    if (!deck->cards)
        return fail(error, GRADYN_NO_MEMORY, "out of memory for the order of %zu frames", count);
    shuffle(deck, 0);
    return GRADYN_OK;
}

void deck_free(Deck *deck) {
    free(deck->cards);
    *deck = (Deck){0};
}

size_t deck_draw(Deck *deck, uint64_t position) {
    if (position / deck->count != deck->pass) shuffle(deck, position / deck->count);
    return deck->cards[position % deck->count];
}

gradyn_status training_batch_create(TrainingBatch *batch, size_t capacity, gradyn_error *error) {
    *batch = (TrainingBatch){.frames = calloc(capacity, sizeof *batch->frames),
                             .slots = calloc(capacity, sizeof *batch->slots)};
    if (!batch->frames || !batch->slots)
        return fail(error, GRADYN_NO_MEMORY, "out of memory for a batch of %zu frames", capacity);
    batch->capacity = capacity;
    return GRADYN_OK;
}

void training_batch_free(TrainingBatch *batch) {
    for (size_t i = 0; i < batch->capacity; i++) block_free(&batch->slots[i].arrays, &batch->tally);
    free(batch->frames);
    free(batch->slots);
    *batch = (TrainingBatch){0};
}

static const double *keep(double *room, const double *values, size_t count) {
    return values ? memcpy(room, values, count * sizeof *values) : NULL;
}

gradyn_status training_batch_add(TrainingBatch *batch, const gradyn_frames *source, size_t index,
                                 const double *shifts, gradyn_error *error) {
    gradyn_labelled *frame = &batch->frames[batch->count];
    BatchSlot *slot = &batch->slots[batch->count];
    gradyn_status status = frames_read(source, index, frame, error);
    size_t atoms = frame->structure.atoms, atom_bytes = 6 * sizeof(double) + sizeof(int32_t);
    if (status || (status = block_reserve(&slot->arrays, atoms, atom_bytes, &batch->tally, error)))
        return status;
    double *reals = slot->arrays.data;
    frame->structure.positions = keep(reals, frame->structure.positions, 3 * atoms);
    frame->structure.numbers = memcpy(reals + 6 * atoms, frame->structure.numbers, atoms * sizeof(int32_t));
    frame->forces = keep(reals + 3 * atoms, frame->forces, 3 * atoms);
    frame->energy = keep(&slot->energy, frame->energy, 1);
    frame->stress = keep(slot->stress, frame->stress, 9);
    frame->charge = keep(&slot->charge, frame->charge, 1);
    frame->spin = keep(&slot->spin, frame->spin, 1);
    for (size_t atom = 0; shifts && frame->energy && atom < atoms; atom++)
        slot->energy += shifts[frame->structure.numbers[atom]];
    slot->source = source;
    slot->index = index;
    batch->count++;
    return GRADYN_OK;
}
