/* Where generated CPU code and the runtime meet. */
#ifndef NC_RUNTIME_KERNEL_ABI_H
#define NC_RUNTIME_KERNEL_ABI_H

#include <stdint.h>

#define NC_KERNEL_ABI_VERSION 1

/* Frames, constants, scratch and workspace start at a multiple of this. Any other buffer need only
   be aligned to its element. */
#define NC_BUFFER_ALIGNMENT 64

/* Runs one task of one phase of a kernel. Tasks of a phase are independent, and give the same bits
   in any order on any thread. A phase starts once the one before has ended.

   buffers:   the kernel's arguments, then its results.
   scratch:   the calling thread's own; nothing in it outlives the call.
   workspace: shared by all tasks and phases of one launch. */
typedef void (*NcKernelPhase)(void *const *buffers, int64_t task, void *scratch, void *workspace);

#endif
