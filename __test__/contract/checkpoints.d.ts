// Signatures that callers are written against, without private members. They never change.
import type { Message } from './message.js';
export interface Checkpoint {
  id: string;
  name?: string;
  createdAt: string;
  sessionId: string;
  provider: string;
  model: string;
  messages: Message[];
  filesTouched: string[];
  gitHead?: string;
}
export interface CheckpointMeta {
  id: string;
  name?: string;
  createdAt: string;
  sessionId: string;
  messageCount: number;
  filesTouchedCount: number;
  gitHead?: string;
}
export declare function createCheckpoint(opts: {
  workspaceRoot: string;
  sessionId: string;
  provider: string;
  model: string;
  messages: Message[];
  filesTouched: string[];
  name?: string;
}): Checkpoint;
export declare function loadCheckpoint(workspaceRoot: string, id: string): Checkpoint | null;
export declare function listCheckpoints(workspaceRoot: string): CheckpointMeta[];
export declare function deleteCheckpoint(workspaceRoot: string, id: string): boolean;
export declare function formatCheckpointList(metas: CheckpointMeta[]): string;
export declare function buildRewindGitHint(cp: Checkpoint): string;
