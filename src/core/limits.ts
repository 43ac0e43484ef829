const MIB = 1024 * 1024;

export const PAYLOAD_BYTES = MIB;
/** It is written again with each renewal of its lease. */
export const CHECKPOINT_BYTES = 64 * 1024;
export const OPEN_STEPS = 10_000;
export const TAGS_PER_RUN = 32;
export const HISTORY_EVENTS = 50_000;
export const HISTORY_BYTES = 64 * MIB;
/** A task that loses this many leases probably kills its worker. */
export const EXPIRIES_UNTIL_DEAD = 5;
/** A queue's record is read at each start, so it forgets the longest-gone builds beyond this number. */
export const BUILDS_PER_QUEUE = 200;
