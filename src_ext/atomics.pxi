cdef extern from *:
    int ACQUIRE "__ATOMIC_ACQUIRE"
    int RELEASE "__ATOMIC_RELEASE"
    int64_t atomic_load "__atomic_load_n" (int64_t*, int) noexcept nogil
    void atomic_store "__atomic_store_n" (int64_t*, int64_t, int) noexcept nogil
    bint replace_if "__sync_bool_compare_and_swap" (int64_t*, int64_t, int64_t) noexcept nogil

cdef extern from "<sched.h>":
    int sched_yield() noexcept nogil
