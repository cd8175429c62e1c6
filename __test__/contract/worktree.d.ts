// Signatures that callers are written against, without private members. They never change.
export interface CommitWorkingTreeResult {
  readonly hash: string | null;
  readonly skippedIgnored: readonly string[];
}
export declare class AgentWorktree {
  constructor(cwd: string);
  create(agentId: string): Promise<string>;
  merge(agentId: string): Promise<boolean>;
  commitWorkingTree(message: string, paths?: string[]): Promise<CommitWorkingTreeResult>;
  currentHead(): Promise<string | null>;
  cleanup(agentId: string): Promise<void>;
}
export type IntegrationOutcome =
  | {
      readonly status: 'merged';
      readonly hash: string;
    }
  | {
      readonly status: 'conflict';
      readonly files: readonly string[];
    }
  | {
      readonly status: 'empty';
    };
export declare class IsolatedWorktree {
  readonly path: string;
  readonly branch: string;
  constructor(rootDir: string, path: string, branch: string, baseBranch: string);
  create(): Promise<void>;
  commit(message: string, paths?: string[]): Promise<CommitWorkingTreeResult>;
  currentHead(): Promise<string | null>;
  isClean(): Promise<boolean>;
  branchHasCommits(): Promise<boolean>;
  integrate(): Promise<IntegrationOutcome>;
  diff(): Promise<{
    files: string[];
    unifiedDiff: string;
    stat: string;
  }>;
  remove(): Promise<void>;
  evict(): Promise<{
    preservedCommit: string | null;
  }>;
}
