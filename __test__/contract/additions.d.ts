// Signatures that callers are written against, without private members. They never change.
/* oxlint-disable typescript/no-unsafe-declaration-merging */
import type { Checkpoint, CheckpointMeta } from './checkpoints.js';
import type {
  SnapshotCommitInput,
  SnapshotCommitResult,
  SnapshotHydrateResult,
  SnapshotProbe,
  VersionedSnapshotStore,
} from './snapshot-protocol.js';
export interface Message {
  role: 'user' | 'assistant' | 'system';
  content: string;
}
export interface SessionStoreOptions {
  requiredFiles?: readonly string[];
}
export type TurnOutcome<T> =
  | {
      status: 'committed';
      version: number;
      result: T;
    }
  | {
      status: 'replayed';
      version: number;
      result: T;
    }
  | {
      status: 'superseded';
      storedVersion: number;
      storedTurnKey?: string;
      result: T;
    };
export interface SessionStore extends VersionedSnapshotStore {
  probeSnapshot(sessionId: string, epoch?: number): Promise<SnapshotProbe>;
  commitSnapshot(sessionId: string, input: SnapshotCommitInput, epoch?: number): Promise<SnapshotCommitResult>;
  hydrateSnapshot(sessionId: string, epoch?: number): Promise<SnapshotHydrateResult>;
  dehydrate(sessionId: string, meta?: Record<string, unknown>, epoch?: number): Promise<void>;
  hydrate(sessionId: string, epoch?: number): Promise<void>;
  checkpoint(sessionId: string, epoch?: number): Promise<void>;
  getSnapshotSizeBytes(sessionId: string, epoch?: number): Promise<number | undefined>;
  exists(sessionId: string, epoch?: number): Promise<boolean>;
  delete(sessionId: string, epoch?: number): Promise<void>;
  deleteAllEpochs(sessionId: string): Promise<void>;
  runTurn<T>(
    sessionId: string,
    turn: {
      turnKey: string;
      epoch?: number;
    },
    body: (context: {
      sessionDir: string;
      start: 'fresh' | 'warm' | 'hydrated';
      baseVersion: number;
    }) => T | Promise<T>,
  ): Promise<TurnOutcome<T>>;
}
export interface FilesystemSessionStore extends SessionStore {}
export declare class FilesystemSessionStore {
  constructor(storeDir?: string, sessionStateDir?: string, options?: SessionStoreOptions);
}
export interface SessionBlobStore extends SessionStore {}
export declare class SessionBlobStore {
  constructor(
    connectionString: string,
    containerName?: string,
    sessionStateDir?: string,
    options?: SessionStoreOptions,
  );
  constructor(
    config: {
      accountUrl: string;
      credentials: 'ambient';
      containerName?: string;
      sessionStateDir?: string;
    } & SessionStoreOptions,
  );
}
export interface S3SessionStore extends SessionStore {}
export declare class S3SessionStore {
  constructor(
    config: {
      bucket: string;
      credentials:
        | {
            accessKeyId: string;
            secretAccessKey: string;
            sessionToken?: string;
          }
        | 'ambient';
      region?: string;
      endpoint?: string;
      prefix?: string;
      sessionStateDir?: string;
    } & SessionStoreOptions,
  );
}
export interface PostgresSessionStore extends SessionStore {}
export declare class PostgresSessionStore {
  constructor(
    config: {
      connectionString: string;
      schema?: string;
      sessionStateDir?: string;
    } & SessionStoreOptions,
  );
  close(): Promise<void>;
}
export interface RestoreResult {
  written: string[];
  deleted: string[];
  undoId: string | null;
}
export declare class CheckpointStore {
  constructor(workspaceRoot: string);
  create(options: {
    sessionId: string;
    provider: string;
    model: string;
    messages: Message[];
    filesTouched: string[];
    name?: string;
    captureFiles?: boolean;
    maxFileBytes?: number;
  }): Promise<
    Checkpoint & {
      files?: {
        id: string;
        skipped: string[];
      };
    }
  >;
  load(id: string): Promise<
    | (Checkpoint & {
        files?: {
          id: string;
          skipped: string[];
        };
      })
    | null
  >;
  list(): Promise<CheckpointMeta[]>;
  delete(id: string): Promise<boolean>;
  restoreFiles(
    id: string,
    options?: {
      paths?: string[];
      dryRun?: boolean;
    },
  ): Promise<RestoreResult>;
  prune(options: { keepLast: number }): Promise<string[]>;
}
export interface WorktreeInfo {
  path: string;
  branch: string | null;
  head: string | null;
  state: 'clean' | 'dirty' | 'missing' | 'broken';
  locked: boolean;
  unmergedCommits: number;
}
export declare function listWorktrees(rootDir: string): Promise<WorktreeInfo[]>;
export interface WorktreeSetup {
  copyIgnored?: readonly string[];
}
export interface IsolatedWorktreeAdditions {
  create(setup?: WorktreeSetup): Promise<void>;
  open(setup?: WorktreeSetup): Promise<'created' | 'adopted' | 'restored'>;
  preview(): Promise<{
    files: {
      path: string;
      added: number | null;
      removed: number | null;
    }[];
    conflicts: string[];
  }>;
}
