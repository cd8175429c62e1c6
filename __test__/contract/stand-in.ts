// Compiles only if index.d.ts can stand in for the contract's declarations.
import type * as ours from '../../index.js';
import type * as checkpoints from './checkpoints.js';
import type { Message } from './message.js';
import type * as snapshots from './snapshot-protocol.js';
import type * as worktree from './worktree.js';

/** Stricter than assignability, which lets an optional field or a narrower parameter through. */
type Same<A, B> = (<T>() => T extends Spelled<A> ? 1 : 2) extends <T>() => T extends Spelled<B> ? 1 : 2 ? true : false;
type Spelled<T> = T extends (...args: never[]) => unknown ? T : { [K in keyof T]: T[K] };
/** Each of the contract's methods still takes its arguments and gives the same result. It may take further ones. */
type Keeps<Ours, Theirs> = {
  [K in keyof Theirs]-?: K extends keyof Ours ? KeepsMember<Ours[K], Theirs[K]> : false;
}[keyof Theirs];
type KeepsMember<Ours, Theirs> = Theirs extends (...args: infer Arguments) => infer Promised
  ? Ours extends (...args: Arguments) => infer Given
    ? Same<Awaited<Given>, Awaited<Promised>>
    : false
  : Same<Ours, Theirs>;
type All<T extends true[]> = T;

declare const api: typeof ours;
export const values: [typeof worktree, typeof checkpoints, typeof snapshots] = [api, api, api];

// A store takes the caller's own type of message, and gives it back.
type Block = { role: 'tool'; content: { type: 'image'; data: string }[] };
const blocks = new api.CheckpointStore<Block>('.', { shareMessages: true });
export const rewound: Promise<Block[] | undefined> = blocks.load('id').then(async (checkpoint) => {
  if (checkpoint) api.buildRewindGitHint(checkpoint);
  await blocks.restoreFiles('id', { messages: checkpoint?.messages });
  return checkpoint?.messages;
});

export type Types = All<
  [
    Same<ours.CommitWorkingTreeResult, worktree.CommitWorkingTreeResult>,
    Same<ours.IntegrationOutcome, worktree.IntegrationOutcome>,
    Keeps<ours.AgentWorktree, worktree.AgentWorktree>,
    Keeps<ours.IsolatedWorktree, worktree.IsolatedWorktree>,
    Same<ours.Message, Message>,
    Same<ours.Checkpoint, checkpoints.Checkpoint>,
    Same<ours.CheckpointMeta, checkpoints.CheckpointMeta>,
    Same<ours.SnapshotMarker, snapshots.SnapshotMarker>,
    Same<ours.TurnSentinel, snapshots.TurnSentinel>,
    Same<ours.SnapshotProbe, snapshots.SnapshotProbe>,
    Same<ours.SnapshotCommitInput, snapshots.SnapshotCommitInput>,
    Same<ours.SnapshotCommitResult, snapshots.SnapshotCommitResult>,
    Same<ours.SnapshotHydrateResult, snapshots.SnapshotHydrateResult>,
    Same<Omit<ours.SnapshotConflictError, 'code'>, snapshots.SnapshotConflictError>,
    Keeps<ours.VersionedSnapshotStore, snapshots.VersionedSnapshotStore>,
  ]
>;
