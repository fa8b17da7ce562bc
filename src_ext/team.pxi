# Threads that share steps of a few microseconds, too short to sleep between. The leader does every
# share that no helper has claimed, so helpers may come late or never.
#
# A cache line takes up to half a microsecond to change cores. So a line has one writer, what a step
# needs is fetched in one burst, and a second step starts without a word from the leader.

include "atomics.pxi"

cdef enum:
    PATIENT_SPINS = 8000  # then the leader looks whether a share is unclaimed
    EAGER_SPINS = 30000  # then a waiting thread offers its core to others
    IDLE_SPINS = 35000  # then a helper goes back to Python

ctypedef void (*Step)(void* context, int share) noexcept nogil

cdef struct Seat:
    int64_t claimed  # the latest turns of this share
    char own_cache_lines[120]
    int64_t done
    char and_others[120]

cdef struct Team:
    char before[128]
    int64_t turn  # the last that may be taken
    int64_t dismissed
    Step steps[2]  # of even and odd turns
    char between[128]
    void* context
    const void* orders  # what the leader writes for each step
    Py_ssize_t order_bytes
    Seat* seats
    bint* absent  # the leader's note of the shares that it did last time
    int size


cdef inline void fetch(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range((n_bytes + 63) // 64):
        prefetch(<const char*>start + 64 * line)


cdef inline bint claim(Team* team, int share, int64_t turn) noexcept nogil:
    cdef Seat* seat = team.seats + share
    if atomic_load(&seat.claimed, ACQUIRE) >= turn or not replace_if(&seat.claimed, turn - 1, turn):
        return False
    team.steps[turn & 1](team.context, share)
    atomic_store(&seat.done, turn, RELEASE)
    return True


cdef void complete(Team* team, int64_t turn) noexcept nogil:
    cdef int64_t spins = 0
    cdef int share
    team.steps[turn & 1](team.context, 0)
    atomic_store(&team.seats.done, turn, RELEASE)
    for share in range(1, team.size):
        team.absent[share] = team.absent[share] and claim(team, share, turn)
    for share in range(1, team.size):
        while atomic_load(&team.seats[share].done, ACQUIRE) < turn:
            spins += 1
            if spins > PATIENT_SPINS:
                team.absent[share] = claim(team, share, turn)
            if spins > EAGER_SPINS:
                sched_yield()


cdef void lead(Team* team, Step first, Step second) noexcept nogil:
    """Return once every share has done one step, and then the other unless that is NULL."""
    cdef int64_t turn = team.turn + 1
    team.steps[turn & 1], team.steps[~turn & 1] = first, second
    atomic_store(&team.turn, turn + (second != NULL), RELEASE)
    complete(team, turn)
    if second:
        complete(team, turn + 1)


cdef inline bint all_done(const Team* team, int64_t turn) noexcept nogil:
    cdef int share
    for share in range(team.size):
        if atomic_load(&team.seats[share].done, ACQUIRE) < turn:
            return False
    return True


cdef bint assist(Team* team, int share) noexcept nogil:
    """Do one share of each step. Returns true after a long lull, and false once dismissed."""
    cdef int64_t turn, last, seen = 0
    cdef int spins = 0
    while not atomic_load(&team.dismissed, ACQUIRE):
        last = atomic_load(&team.turn, ACQUIRE)
        if last != seen:
            fetch(team.orders, team.order_bytes)
            seen, spins = last, 0
        turn = atomic_load(&team.seats[share].claimed, ACQUIRE) + 1
        if turn < last or (turn == last and all_done(team, turn - 1)):
            claim(team, share, turn)
            spins = 0
        spins += 1
        if spins > IDLE_SPINS:
            return True
        if spins > EAGER_SPINS:
            sched_yield()
    return False
