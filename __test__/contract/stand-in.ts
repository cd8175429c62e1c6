// Compiles only if index.d.ts can stand in for the contract's declarations.
import type * as ours from '../../index.js';
import type * as additions from './additions.js';
import type * as checkpoints from './checkpoints.js';
import type * as snapshots from './snapshot-protocol.js';
import type * as worktree from './worktree.js';

/** Stricter than assignability, which lets an optional field or a narrower parameter through. */
type Same<A, B> = (<T>() => T extends Spelled<A> ? 1 : 2) extends <T>() => T extends Spelled<B> ? 1 : 2 ? true : false;
type Spelled<T> = T extends (...args: never[]) => unknown ? T : { [K in keyof T]: T[K] };
type All<T extends true[]> = T;

declare const api: typeof ours;
export const values: [typeof worktree, typeof checkpoints, typeof snapshots, typeof additions] = [api, api, api, api];

declare const item: ours.IsolatedWorktree;
export const added: additions.IsolatedWorktreeAdditions = item;

export type Types = All<
  [
    Same<ours.CommitWorkingTreeResult, worktree.CommitWorkingTreeResult>,
    Same<ours.IntegrationOutcome, worktree.IntegrationOutcome>,
    Same<ours.AgentWorktree, worktree.AgentWorktree>,
    Same<Omit<ours.IsolatedWorktree, 'create' | 'open' | 'preview'>, Omit<worktree.IsolatedWorktree, 'create'>>,
    Same<Pick<ours.IsolatedWorktree, 'create' | 'open' | 'preview'>, additions.IsolatedWorktreeAdditions>,
    Same<ours.WorktreeInfo, additions.WorktreeInfo>,
    Same<ours.WorktreeSetup, additions.WorktreeSetup>,
    Same<ours.Message, additions.Message>,
    Same<ours.Checkpoint, checkpoints.Checkpoint>,
    Same<ours.CheckpointMeta, checkpoints.CheckpointMeta>,
    Same<ours.CheckpointStore, additions.CheckpointStore>,
    Same<ours.RestoreResult, additions.RestoreResult>,
    Same<ours.SnapshotMarker, snapshots.SnapshotMarker>,
    Same<ours.TurnSentinel, snapshots.TurnSentinel>,
    Same<ours.SnapshotProbe, snapshots.SnapshotProbe>,
    Same<ours.SnapshotCommitInput, snapshots.SnapshotCommitInput>,
    Same<ours.SnapshotCommitResult, snapshots.SnapshotCommitResult>,
    Same<ours.SnapshotHydrateResult, snapshots.SnapshotHydrateResult>,
    Same<ours.SnapshotConflictError, snapshots.SnapshotConflictError>,
    Same<ours.VersionedSnapshotStore, snapshots.VersionedSnapshotStore>,
    Same<Pick<ours.SessionStoreOptions, 'requiredFiles'>, additions.SessionStoreOptions>,
    Same<ours.TurnOutcome<string>, additions.TurnOutcome<string>>,
    Same<ours.SessionStore, additions.SessionStore>,
  ]
>;
