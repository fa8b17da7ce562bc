@cython.final
cdef class Memory:
    """Blocks that live as long as this object, on cache lines of their own. Pages never touched
    cost nothing."""

    cdef void* last

    cdef void* take(self, size_t count, size_t size) except NULL:
        cdef char* block = <char*>malloc(count * size + 192)
        if block == NULL:
            raise MemoryError(f"Tree growth could not allocate {count * size} bytes.")
        (<void**>block)[0] = self.last
        self.last = block
        return <void*>((<size_t>block + 71) & ~<size_t>63)

    cdef void* zeros(self, size_t count, size_t size) except NULL:
        return memset(self.take(count, size), 0, count * size)

    def __dealloc__(self):
        cdef void* block
        while self.last:
            block, self.last = self.last, (<void**>self.last)[0]
            free(block)
