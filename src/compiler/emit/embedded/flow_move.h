/* Copies bytes between two arrays of a GPU, or zeroes them. A thread takes four. */
KERNEL run(GLOBAL char *to, long to_start, GLOBAL const char *from, long from_start, long bytes,
           long zeroes) {
    const long at = 4 * ITEM;
    GLOBAL char *target = to + to_start + at;
    GLOBAL const char *source = from + from_start + at;
    if (at + 4 <= bytes && ((unsigned long)target | (unsigned long)source) % 4 == 0)
        *(GLOBAL int *)target = zeroes ? 0 : *(GLOBAL const int *)source;
    else
        for (int i = 0; i < 4 && at + i < bytes; i++) target[i] = zeroes ? 0 : source[i];
}
