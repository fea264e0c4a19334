/* Counts allocations and makes a chosen one fail. */
#include "support/failing_allocator.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>

static atomic_size_t allocations;
static atomic_size_t doomed = SIZE_MAX;

size_t allocator_count(void) { return allocations; }

void allocator_fail_at(size_t index) { doomed = allocations + index; }

bool allocator_disarm(void) { return atomic_exchange(&doomed, SIZE_MAX) < allocations; }

static bool must_fail(void) {
    if (atomic_fetch_add(&allocations, 1) != doomed) return false;
    errno = ENOMEM;
    return true;
}

/* The linker's --wrap option dictates these names. NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);

void *__wrap_malloc(size_t size) { return must_fail() ? NULL : __real_malloc(size); }

void *__wrap_calloc(size_t count, size_t size) { return must_fail() ? NULL : __real_calloc(count, size); }

void *__wrap_realloc(void *old, size_t size) { return must_fail() ? NULL : __real_realloc(old, size); }

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return must_fail() ? NULL : __real_aligned_alloc(alignment, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */
