# Threads that share jobs of a few microseconds, too short to sleep between. The leader does every
# share that no helper has claimed, so helpers may come late or never.

cdef extern from *:
    int ACQUIRE "__ATOMIC_ACQUIRE"
    int RELEASE "__ATOMIC_RELEASE"
    int64_t atomic_load "__atomic_load_n" (int64_t*, int) noexcept nogil
    void atomic_store "__atomic_store_n" (int64_t*, int64_t, int) noexcept nogil
    bint replace_if "__sync_bool_compare_and_swap" (int64_t*, int64_t, int64_t) noexcept nogil

cdef extern from "<sched.h>":
    int sched_yield() noexcept nogil

cdef enum:
    EAGER_SPINS = 20000  # then a waiting thread offers its core to others
    IDLE_SPINS = 25000  # then a helper goes back to Python

ctypedef void (*Job)(void* context, int share) noexcept nogil

cdef struct Seat:
    int64_t claimed  # the latest turns of this share
    int64_t done
    char own_cache_lines[112]

cdef struct Team:
    char before[128]
    int64_t turn
    int64_t dismissed
    Job job
    void* context
    Seat* seats
    int size
    char after[128]


cdef inline void claim(Team* team, int share, int64_t turn) noexcept nogil:
    cdef Seat* seat = team.seats + share
    if atomic_load(&seat.claimed, ACQUIRE) < turn and replace_if(&seat.claimed, turn - 1, turn):
        team.job(team.context, share)
        atomic_store(&seat.done, turn, RELEASE)


cdef void lead(Team* team, Job job) noexcept nogil:
    """Return once every share of the job is done."""
    cdef int64_t turn = team.turn + 1, spins = 0
    cdef int share
    team.job = job
    atomic_store(&team.turn, turn, RELEASE)
    job(team.context, 0)
    for share in range(1, team.size):
        claim(team, share, turn)
    for share in range(1, team.size):
        while atomic_load(&team.seats[share].done, ACQUIRE) != turn:
            spins += 1
            if spins > EAGER_SPINS:
                sched_yield()


cdef bint assist(Team* team, int share) noexcept nogil:
    """Do one share of each job. Returns true after a long lull, and false once dismissed."""
    cdef int64_t seen = 0, turn
    cdef int spins = 0
    while not atomic_load(&team.dismissed, ACQUIRE):
        turn = atomic_load(&team.turn, ACQUIRE)
        if turn != seen:
            claim(team, share, turn)
            seen, spins = turn, 0
        spins += 1
        if spins > IDLE_SPINS:
            return True
        if spins > EAGER_SPINS:
            sched_yield()
    return False
