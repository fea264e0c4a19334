/* Deals frames out in a seeded order, and holds copies of those that make up one step. */
#ifndef API_FIT_BATCHES_H
#define API_FIT_BATCHES_H

#include "base/block.h"

/* The numbers from 0 to count - 1 in an endless stream, shuffled anew for each pass. The card at a position
 * depends on the seed and the stream alone, so a checkpoint needs to hold only the position. */
typedef struct {
    size_t count, *cards;
    uint64_t seed, pass;
    uint32_t stream; /* Decks of one seed differ in this. */
} Deck;

gradyn_status deck_create(Deck *deck, size_t count, uint64_t seed, uint32_t stream, gradyn_error *error);
void deck_free(Deck *deck);
size_t deck_draw(Deck *deck, uint64_t position);

typedef struct {
    const gradyn_frames *source;
    size_t index;
    Block arrays;
    double energy, stress[9], charge, spin;
} BatchSlot;

/* All zero is empty. The frames point into the slots. */
typedef struct {
    size_t count, capacity;
    gradyn_labelled *frames;
    BatchSlot *slots;
    Tally tally;
} TrainingBatch;

/* Call training_batch_free even after a failure. */
gradyn_status training_batch_create(TrainingBatch *batch, size_t capacity, gradyn_error *error);
void training_batch_free(TrainingBatch *batch);
/* Reads a frame into the next slot. Its energy gains `shifts`, by atomic number, unless they are NULL. */
gradyn_status training_batch_add(TrainingBatch *batch, const gradyn_frames *source, size_t index,
                                 const double *shifts, gradyn_error *error);

#endif
