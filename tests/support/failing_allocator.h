/* Counts allocations and makes a chosen one fail.
 *
 * Every test is linked so that calls to malloc, calloc, realloc and aligned_alloc from the library, the
 * command and the test come here. Those that the C library makes for itself (strdup, fopen) do not.
 *
 * A sweep:
 *
 *     for (size_t index = 0;; index++) {
 *         allocator_fail_at(index);
 *         gradyn_status status = job();
 *         if (!allocator_disarm()) break;
 *         assert_int_equal(status, GRADYN_NO_MEMORY);
 *     }
 */
#ifndef SUPPORT_FAILING_ALLOCATOR_H
#define SUPPORT_FAILING_ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>

/* Allocations asked for since the program began, on any thread. */
size_t allocator_count(void);

/* Lets `index` more allocations succeed and fails the next one only. */
void allocator_fail_at(size_t index);

/* Cancels allocator_fail_at. Returns whether the failure happened. */
bool allocator_disarm(void);

#endif
