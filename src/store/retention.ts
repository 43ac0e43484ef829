const DAY_MS = 86_400_000;

export const RECEIPT_MS = 7 * DAY_MS;
export const TALLY_MS = DAY_MS;
export const AUDIT_MS = 400 * DAY_MS;
/** Past the end of its rate. Far longer than a commit that has read the record can take. */
export const GATE_MS = 3_600_000;
