/* Runs the GPU's neighbour search and holds it against the host's. */
#include "support/gpu_searcher.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "embedded.h"

enum { MOST_ATTEMPTS = 3 };

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) abort();
    return memory;
}

void search_device_open(SearchDevice *device, const Driver *driver) {
    size_t length = strlen(embedded_gpu_dialects) + strlen(embedded_gpu_search), size = 0;
    char *source = allocate(length, 1);
    snprintf(source, length + 1, "%s%s", embedded_gpu_dialects, embedded_gpu_search);
    *device = (SearchDevice){.driver = driver};
    DeviceFacts facts;
    gradyn_error error;
    void *binary = NULL;
    bool failed = driver->probe(0, &facts, &error) || driver->open(0, &device->gpu, &error) ||
                  driver->compile(facts.arch, source, &binary, &size, &error) ||
                  driver->load_module(device->gpu, binary, size, &device->module, &error);
    free(binary);
    free(source);
    if (failed) fail_msg("%s", error.message);
}

void search_device_close(SearchDevice *device) {
    if (device->module) device->driver->free_module(device->gpu, device->module);
    if (device->gpu) device->driver->close(device->gpu);
}

void searcher_open(Searcher *searcher, const SearchDevice *device, double cutoff, double skin) {
    *searcher = (Searcher){.queue = {.driver = device->driver, .gpu = device->gpu}};
    assert_int_equal(device->driver->create_stream(device->gpu, &searcher->queue.stream, NULL), GRADYN_OK);
    searcher->search = search_create(&searcher->queue, device->module, cutoff, skin);
    assert_non_null(searcher->search);
    assert_int_equal(pool_create(1, &searcher->pool, NULL), GRADYN_OK);
    assert_int_equal(
        neighbors_create(cutoff, skin, searcher->pool, &searcher->tally, &searcher->reference, NULL),
        GRADYN_OK);
}

void searcher_close(Searcher *searcher) {
    Queue *queue = &searcher->queue;
    search_free(searcher->search);
    queue_release(queue, &searcher->positions);
    queue->driver->free_stream(queue->gpu, queue->stream);
    assert_int_equal(queue->tally.held, 0);
    neighbors_free(searcher->reference);
    pool_free(searcher->pool);
}

gradyn_status searcher_step(Searcher *searcher, const gradyn_batch *batch) {
    Queue *queue = &searcher->queue;
    size_t atoms = batch->offsets[batch->systems];
    queue->error = (gradyn_error){0};
    queue->changed = false;
    searcher->failed_system = SIZE_MAX;
    searcher->attempts = 0;
    queue_reserve(queue, &searcher->positions, atoms, sizeof(double[3]));
    queue_upload(queue, searcher->positions, batch->positions, atoms * sizeof(double[3]));
    gradyn_batch outline = *batch;
    outline.positions = NULL;
    do {
        if (searcher->attempts) searcher_expect_none(searcher, atoms);
        assert_true(++searcher->attempts <= MOST_ATTEMPTS);
        search_begin(searcher->search, &outline, &searcher->failed_system);
        search_launch(searcher->search, searcher->positions);
        search_fetch(searcher->search);
        queue_wait(queue);
    } while (search_finish(searcher->search, &outline, searcher->positions, &searcher->failed_system));
    return queue->error.status;
}

static void expect_array(Searcher *searcher, const char *name, Memory memory, const void *expected,
                         size_t count, size_t size) {
    Queue queue = searcher->queue;
    queue.error = (gradyn_error){0};
    char *found = allocate(count, size);
    assert_true(count * size <= memory.bytes);
    queue_download(&queue, found, memory, count * size);
    assert_int_equal(queue_wait(&queue), GRADYN_OK);
    size_t item = 0;
    while (item < count && memcmp(found + item * size, (const char *)expected + item * size, size) == 0)
        item++;
    free(found);
    if (item < count) fail_msg("%s[%zu] of %zu differs", name, item, count);
}

void searcher_expect_none(Searcher *searcher, size_t atoms) {
    const GpuPairs *found = search_pairs(searcher->search);
    int32_t *zeros = allocate(atoms + 1, sizeof *zeros);
    expect_array(searcher, "offsets", found->offsets, zeros, atoms + 1, sizeof *zeros);
    expect_array(searcher, "incoming_offsets", found->incoming_offsets, zeros, atoms + 1, sizeof *zeros);
    free(zeros);
}

static void expect_incoming(Searcher *searcher, const Pairs *pairs) {
    const GpuPairs *found = search_pairs(searcher->search);
    int32_t *offsets = allocate(pairs->atoms + 1, sizeof *offsets);
    int32_t *incoming = allocate(pairs->count, sizeof *incoming);
    for (size_t pair = 0; pair < pairs->count; pair++) offsets[pairs->neighbors[pair]]++;
    for (size_t atom = 0; atom < pairs->atoms; atom++) offsets[atom + 1] += offsets[atom];
    for (size_t pair = pairs->count; pair-- > 0;) incoming[--offsets[pairs->neighbors[pair]]] = (int32_t)pair;
    expect_array(searcher, "incoming_offsets", found->incoming_offsets, offsets, pairs->atoms + 1,
                 sizeof *offsets);
    expect_array(searcher, "incoming", found->incoming, incoming, pairs->count, sizeof *incoming);
    free(offsets);
    free(incoming);
}

void searcher_expect_pairs(Searcher *searcher, const Pairs *pairs, const size_t *offsets, size_t systems) {
    const GpuPairs *found = search_pairs(searcher->search);
    size_t word = sizeof(int32_t);
    assert_true(pairs->count <= found->capacity);
    expect_array(searcher, "offsets", found->offsets, pairs->offsets, pairs->atoms + 1, word);
    expect_array(searcher, "centers", found->centers, pairs->centers, pairs->count, word);
    expect_array(searcher, "neighbors", found->neighbors, pairs->neighbors, pairs->count, word);
    expect_array(searcher, "vectors", found->vectors, pairs->vectors, pairs->count, sizeof(double[3]));
    expect_incoming(searcher, pairs);

    int32_t *firsts = allocate(systems + 1, word), *owners = allocate(pairs->atoms, word);
    for (size_t system = 0; system < systems; system++) {
        firsts[system + 1] = (int32_t)offsets[system + 1];
        for (size_t atom = offsets[system]; atom < offsets[system + 1]; atom++)
            owners[atom] = (int32_t)system;
    }
    expect_array(searcher, "system_offsets", found->system_offsets, firsts, systems + 1, word);
    expect_array(searcher, "systems", found->systems, owners, pairs->atoms, word);
    free(firsts);
    free(owners);
}

static gradyn_status find_on_host(Searcher *searcher, const gradyn_batch *batch, size_t system, Pairs *pairs,
                                  gradyn_error *error) {
    gradyn_structure structure = {.atoms = batch->offsets[system + 1] - batch->offsets[system],
                                  .positions = batch->positions + 3 * batch->offsets[system]};
    memcpy(structure.cell, batch->cells + 9 * system, sizeof structure.cell);
    memcpy(structure.periodic, batch->periodic + 3 * system, sizeof structure.periodic);
    return neighbors_find(searcher->reference, &structure, pairs, error);
}

gradyn_status searcher_compare(Searcher *searcher, const gradyn_batch *batch) {
    gradyn_status status = searcher_step(searcher, batch), expected = GRADYN_OK;
    size_t atoms = batch->offsets[batch->systems], room = search_pairs(searcher->search)->capacity;
    size_t count = 0, system = 0;
    int32_t *offsets = allocate(atoms + 1, sizeof *offsets), *centers = allocate(room, sizeof *centers);
    int32_t *neighbors = allocate(room, sizeof *neighbors);
    double(*vectors)[3] = allocate(room, sizeof *vectors);
    gradyn_error error = {0};
    for (; system < batch->systems; system++) {
        Pairs pairs;
        if ((expected = find_on_host(searcher, batch, system, &pairs, &error))) break;
        if (status != GRADYN_OK) continue;
        assert_true(count + pairs.count <= room);
        int32_t first = (int32_t)batch->offsets[system];
        for (size_t atom = 0; atom < pairs.atoms; atom++)
            offsets[first + atom + 1] = (int32_t)count + pairs.offsets[atom + 1];
        for (size_t pair = 0; pair < pairs.count; pair++, count++) {
            centers[count] = first + pairs.centers[pair];
            neighbors[count] = first + pairs.neighbors[pair];
            memcpy(vectors[count], pairs.vectors[pair], sizeof *vectors);
        }
    }
    assert_string_equal(searcher->queue.error.message, error.message);
    assert_int_equal(status, expected);
    Pairs all = {atoms, count, offsets, centers, neighbors, (const double(*)[3])vectors, NULL};
    if (status == GRADYN_OK)
        searcher_expect_pairs(searcher, &all, batch->offsets, batch->systems);
    else
        assert_int_equal(searcher->failed_system, system);
    free(offsets);
    free(centers);
    free(neighbors);
    free(vectors);
    return status;
}
