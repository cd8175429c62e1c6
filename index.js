'use strict';
// Each export is assigned by name, which is how Node finds the names for `import`.

const checkpoint = require('./lib/checkpoint.js');
const snapshot = require('./lib/snapshot.js');
const stores = require('./lib/stores.js');
const worktree = require('./lib/worktree.js');

exports.AgentWorktree = worktree.AgentWorktree;
exports.IsolatedWorktree = worktree.IsolatedWorktree;
exports.listItems = worktree.listItems;
exports.listWorktrees = worktree.listWorktrees;
exports.listDiscarded = worktree.listDiscarded;
exports.discardedCommits = worktree.discardedCommits;
exports.pruneDiscarded = worktree.pruneDiscarded;
exports.keepSpareWorktrees = worktree.keepSpareWorktrees;
exports.diskUsage = worktree.diskUsage;

exports.createCheckpoint = checkpoint.createCheckpoint;
exports.loadCheckpoint = checkpoint.loadCheckpoint;
exports.listCheckpoints = checkpoint.listCheckpoints;
exports.deleteCheckpoint = checkpoint.deleteCheckpoint;
exports.formatCheckpointList = checkpoint.formatCheckpointList;
exports.buildRewindGitHint = checkpoint.buildRewindGitHint;
exports.CheckpointStore = checkpoint.CheckpointStore;

exports.PS_MARKER_FILE = snapshot.PS_MARKER_FILE;
exports.PS_SENTINEL_FILE = snapshot.PS_SENTINEL_FILE;
exports.PS_TURN_COMMIT_FILE = snapshot.PS_TURN_COMMIT_FILE;
exports.SnapshotConflictError = snapshot.SnapshotConflictError;
exports.isLegacyEpoch = snapshot.isLegacyEpoch;
exports.supportsVersionedSnapshots = snapshot.supportsVersionedSnapshots;
exports.turnCommitFilePath = snapshot.turnCommitFilePath;
exports.readSnapshotMarker = snapshot.readSnapshotMarker;
exports.writeSnapshotMarker = snapshot.writeSnapshotMarker;
exports.readTurnSentinel = snapshot.readTurnSentinel;
exports.writeTurnSentinel = snapshot.writeTurnSentinel;
exports.clearTurnSentinel = snapshot.clearTurnSentinel;
exports.writeTurnCommitFile = snapshot.writeTurnCommitFile;
exports.readTurnCommitFile = snapshot.readTurnCommitFile;
exports.sha256File = snapshot.sha256File;

exports.FilesystemSessionStore = stores.FilesystemSessionStore;
exports.SessionBlobStore = stores.SessionBlobStore;
exports.S3SessionStore = stores.S3SessionStore;
exports.PostgresSessionStore = stores.PostgresSessionStore;
