// Memory that comes straight from the system. Addresses and sizes are multiples of the system's page size. Any thread.
#ifndef OS_MAPPING_H
#define OS_MAPPING_H

#include <stddef.h>

// Reserves `size` bytes, aligned to their size, which must be a power of two. The bytes are zero, and each page becomes
// resident when it is first written. NULL if the system refuses.
void *mapping_new(size_t size);

void mapping_delete(void *start, size_t size);

// Makes all of a new mapping resident, in huge pages if the system has any. That can take milliseconds.
void mapping_fill(void *start, size_t size);

// Gives the memory of these pages back to the system. They stay mapped, and their contents are lost.
void mapping_release(void *start, size_t size);

#endif
