// What a tenant's store must hold, in plain data. It shares no logic with the product.

/** One session. Every change gives a new object, so a backup is a reference, and `===` says that nothing has happened. */
export class Session {
  /** Newest first: `{ version, lines }`. */
  kept = [];
  /** How many earlier versions it keeps, or null for whole archives. */
  history = null;
  /** For each turn key that was acknowledged: `{ version, result }`. */
  turns = new Map();

  get version() {
    return this.kept[0]?.version ?? 0;
  }

  /** The transcript. */
  get lines() {
    return this.kept[0]?.lines ?? [];
  }

  /** After a commit of `lines` by a worker with this `history` option. */
  committed(lines, option, turn) {
    const next = new Session();
    const version = this.version + 1;
    next.history = option === undefined ? this.history : option === false ? null : option;
    next.kept = [{ version, lines }, ...this.kept.filter((it) => it.version > 0).slice(0, next.history ?? 0)];
    next.turns = new Map(turn ? [...this.turns, [turn.key, { version, result: turn.token }]] : this.turns);
    return next;
  }

  forked(lines, option) {
    return Object.assign(new Session(), { history: this.history }).committed(lines, option);
  }

  static withoutVersion(lines) {
    return Object.assign(new Session(), { kept: [{ version: 0, lines }] });
  }
}
