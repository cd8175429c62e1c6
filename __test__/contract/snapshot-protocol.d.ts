// Signatures that callers are written against, without private members. They never change.
export declare const PS_MARKER_FILE = '.ps-snapshot-version';
export declare const PS_SENTINEL_FILE = '.ps-turn-inprogress';
export declare const PS_TURN_COMMIT_FILE = '.ps-turn-commit.json';
export interface SnapshotMarker {
  version: number;
  turnKey?: string;
  contentHash?: string;
  epoch?: number;
  updatedAt: string;
}
export interface TurnSentinel {
  turnKey?: string;
  startedAt: string;
}
export interface SnapshotProbe {
  exists: boolean;
  version: number;
  turnKey?: string;
  contentHash?: string;
  sizeBytes?: number;
  rawSizeBytes?: number;
  legacy?: boolean;
}
export interface SnapshotCommitInput {
  baseVersion: number;
  turnKey: string;
}
export interface SnapshotCommitResult {
  version: number;
  contentHash: string;
  sizeBytes?: number;
  rawSizeBytes?: number;
  alreadyCommitted: boolean;
}
export interface SnapshotHydrateResult {
  version: number;
  turnKey?: string;
  contentHash?: string;
  sizeBytes?: number;
  rawSizeBytes?: number;
  legacy?: boolean;
}
export declare class SnapshotConflictError extends Error {
  storedVersion: number;
  storedTurnKey?: string;
  constructor(sessionId: string, baseVersion: number, storedVersion: number, storedTurnKey?: string);
}
export interface VersionedSnapshotStore {
  probeSnapshot(sessionId: string, epoch?: number): Promise<SnapshotProbe>;
  commitSnapshot(sessionId: string, input: SnapshotCommitInput, epoch?: number): Promise<SnapshotCommitResult>;
  hydrateSnapshot(sessionId: string, epoch?: number): Promise<SnapshotHydrateResult>;
}
export declare function isLegacyEpoch(epoch: number | undefined): boolean;
export declare function supportsVersionedSnapshots(store: unknown): store is VersionedSnapshotStore;
export declare function turnCommitFilePath(sessionDir: string): string;
export declare function readSnapshotMarker(sessionDir: string): SnapshotMarker | null;
export declare function writeSnapshotMarker(sessionDir: string, marker: Omit<SnapshotMarker, 'updatedAt'>): void;
export declare function readTurnSentinel(sessionDir: string): TurnSentinel | null;
export declare function writeTurnSentinel(sessionDir: string, turnKey?: string): void;
export declare function clearTurnSentinel(sessionDir: string): void;
export declare function writeTurnCommitFile(sessionDir: string, turnKey: string, result: unknown): void;
export declare function readTurnCommitFile(sessionDir: string): {
  turnKey: string;
  result: unknown;
} | null;
export declare function sha256File(filePath: string): string;
