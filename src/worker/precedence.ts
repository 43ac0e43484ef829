/** How often a rank lets others pass before it has a turn: 12 times for a normal start, and 18 for a low one. */
const patienceOf = (rank: number): number => 2 * (rank + 1);

/** Whose turn it is among those that wait for a slot. Rank 0 goes first, equals take turns, and none starves. */
export class Precedence<T extends { rank: number }> {
  private readonly ranks: { waiting: Set<T>; passed: number }[] = [];

  get size(): number {
    return this.ranks.reduce((sum, { waiting }) => sum + waiting.size, 0);
  }

  all(): T[] {
    return this.ranks.flatMap(({ waiting }) => [...waiting]);
  }

  add(item: T): void {
    while (this.ranks.length <= item.rank) this.ranks.push({ waiting: new Set(), passed: 0 });
    this.ranks[item.rank]?.waiting.add(item);
  }

  delete(item: T): void {
    this.ranks[item.rank]?.waiting.delete(item);
  }

  /** Takes out the first that is ready of the rank whose turn it is. If none of that rank is, the turn is kept for it. */
  take(isReady: (item: T) => boolean): T | undefined {
    const { ranks } = this;
    const turn =
      ranks.findLast(({ waiting, passed }, rank) => waiting.size > 0 && passed >= patienceOf(rank)) ??
      ranks.find(({ waiting }) => waiting.size > 0);
    for (const item of turn?.waiting ?? []) {
      if (!isReady(item)) continue;
      this.delete(item);
      for (const [rank, each] of ranks.entries()) {
        if (rank === item.rank) each.passed = 0;
        else if (rank > item.rank && each.waiting.size > 0) each.passed++;
      }
      return item;
    }
    return undefined;
  }

  /** A turn that brought no work is given again after one other, so that spent hints go as fast as they come. */
  refund(rank: number): void {
    const own = this.ranks[rank];
    if (own) own.passed = Math.max(own.passed, patienceOf(rank) - 1);
  }
}
