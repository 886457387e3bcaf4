"""The layout of the structures that the support code shares with programs, and its limits and codes."""

STRUCTURES = {
    # What a pointer of the IR points to. Lengths are in bytes.
    "header": (
        "data",
        "capacity",
        "next",  # in its memory's ring while it lives, then in a free list
        "previous",
        "count",  # of references to it
        "references",  # how many of its first slots hold pointers
        "ready",  # from `capacity` up to here, the data is known to be zero
        "kind",  # the size class of the block that it owns, or BARE
        "size",  # of that block
        "base",  # that block, before alignment
        "owner",  # the Python object that owns the data instead
        "partner",  # scratch for traversals, otherwise null
    ),
    # A Python object, and the head of the ring of its live headers. Unless `limit` is 0, its next run may use no more.
    "memory": ("python_count", "python_type", "next", "previous", "thread", "entered", "limit", "used"),
    # Free lists, which follow these fields. A run has one to itself, so it allocates without a lock.
    # `spent` is what that run has in use, with what is held here. It stays within `most`, unless that is 0.
    "pool": ("held", "lent", "next", "spent", "most"),
    # One call of an entry. A `jmp_buf` follows.
    "run": (
        *("fuel", "floor", "deepest", "memory", "pool", "sites", "saved", "unlocks", "orphans", "polled", "desk"),
        "memo",  # a buffer of the answers of callbacks, or null
        "team",  # null, unless this is one thread's part in a shared loop; the rest are only for that
        *("leads", "helper", "current", "taken", "outcome", "site", "details", "letters"),
    ),
    # A loop that threads share. No chunk after `last_wanted` has to finish.
    "team": ("helping", "claimed", "chunks", "last_wanted", "stopped", "chunk", "trips", "inputs", "copies", "spacing"),
    # For random draws. The methods that release its `locks` follow, and then its tickets. It has no room if closed.
    "desk": ("logged", "room", "log", "locks"),
    "ticket": ("key", "source", "method", "routine", "bits"),
    # What a program exports. A signature has a letter for each value.
    "description": ("body", "parameters", "parameter_count", "outputs", "output_count", "slot_count", "traits"),
    # The process's own, guarded by the GIL, except for the last two, which are hints. There is always an idle pool.
    "state": ("idle", "spare", "memory_type", "floor_key", "threads", "losses", "crowded_until"),
}
OFFSETS = {field: offset for fields in STRUCTURES.values() for offset, field in enumerate(fields)}
HEADER_SIZE = 8 * len(STRUCTURES["header"])
MEMORY_SIZE = 8 * len(STRUCTURES["memory"])
FIRST_LIST = len(STRUCTURES["pool"])
JUMP_OFFSET = (8 * len(STRUCTURES["run"]) + 15) & -16  # Windows saves vector registers there
RUN_WORDS = JUMP_OFFSET // 8 + 64
TEAM_WORDS = len(STRUCTURES["team"])
TICKETS, TICKET_WORDS, MOST_LOCKS = 256, len(STRUCTURES["ticket"]), 16
FIRST_LOCK = len(STRUCTURES["desk"])
FIRST_TICKET = FIRST_LOCK + MOST_LOCKS

CHECK_FAILED, NO_MEMORY, INTERRUPTED = 1, 2, 3  # the outcome of a member of a team that did not finish
MEMO_OPERANDS, MEMO_RESULTS = 3, 4  # at most
MOST_DETAILS = 16  # of a check that fails in a team
FLOAT_LETTER, INT_LETTER, BOOL_LETTER, POINTER_LETTER = b"fibp"
RUNS_LONG, NESTS, RETURNS_POINTERS = 1, 2, 4  # a description's traits

NO_ROOM = "not enough memory for an array, a list or a derivative's tape"
BARE = 0
SIZE_CLASSES = 176
POOL_SIZE = 8 * (FIRST_LIST + SIZE_CLASSES)
LARGEST_BUFFER = 2**47
EVERY_SLOT = 2**62
PINNED = 2**62  # a count that no program brings down to zero

TUPLE_ITEMS = tuple.__basicsize__ // 8

FEWEST_CHUNKS, MOST_CHUNKS = 16, 64
