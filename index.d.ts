// The public surface of agent-state. docs/ has the guide; this file is the reference.

// Errors

/**
 * Every error but an {@link AbortError} has one of these as its `code`. A code never changes its meaning; messages may.
 * docs/errors.md has each one's cause, what was kept, and what to do.
 */
export type ErrorCode =
  | 'ERR_INVALID_ARGUMENT'
  | 'ERR_LIMIT_EXCEEDED'
  | 'ERR_LOCKED'
  | 'ERR_UNSAFE_PATH'
  | 'ERR_FILE_CHANGED'
  | 'ERR_UNSUPPORTED_FORMAT'
  | 'ERR_NO_BINARY'
  | 'ERR_INTERNAL'
  | 'ERR_NOT_A_REPOSITORY'
  | 'ERR_NOT_A_WORKTREE'
  | 'ERR_FOLDER_OCCUPIED'
  | 'ERR_BRANCH_EXISTS'
  | 'ERR_WRONG_BRANCH'
  | 'ERR_WORKTREE_LOCKED'
  | 'ERR_UNCOMMITTED_WORK'
  | 'ERR_NESTED_REPOSITORY'
  | 'ERR_COMMIT_NOT_FOUND'
  | 'ERR_OUTSIDE_REPOSITORY'
  | 'ERR_MERGE_CONFLICT'
  | 'ERR_VERIFY_FAILED'
  | 'ERR_MERGE_IN_PROGRESS'
  | 'ERR_WOULD_OVERWRITE'
  | 'ERR_NO_IDENTITY'
  | 'ERR_INTERRUPTED'
  | 'ERR_GIT_REQUIRED'
  | 'ERR_GIT_FAILED'
  | 'ERR_CHECKPOINT_NOT_FOUND'
  | 'ERR_CHECKPOINT_WITHOUT_FILES'
  | 'ERR_CHECKPOINT_DAMAGED'
  | 'ERR_SNAPSHOT_CONFLICT'
  | 'ERR_SNAPSHOT_NOT_FOUND'
  | 'ERR_SNAPSHOT_DAMAGED'
  | 'ERR_SESSION_NOT_READY'
  | 'ERR_RESULT_NOT_KEPT'
  | 'ERR_STORE_NOT_FOUND'
  | 'ERR_STORE_ACCESS_DENIED'
  | 'ERR_STORE_UNAVAILABLE'
  | 'ERR_STORE_CLOSED'
  | 'ERR_STORE_FAILED'
  // The operating system's errors, as Node names them. `EIO` stands for any other.
  | 'ENOENT'
  | 'EEXIST'
  | 'EACCES'
  | 'EISDIR'
  | 'ENOTDIR'
  | 'ENOTEMPTY'
  | 'ENOSPC'
  | 'EDQUOT'
  | 'EFBIG'
  | 'EROFS'
  | 'ENAMETOOLONG'
  | 'EIO';

/** What every call throws or rejects with, unless it was aborted. */
export interface AgentStateError extends Error {
  code: ErrorCode;
  /** The paths that the message lists, all of them, relative to the working tree or the workspace. */
  paths?: string[];
  /**
   * The error behind this one. One from the operating system has `code` and `errno`. One from the `git` executable has
   * its exit `status` and its `stderr`.
   */
  cause?: unknown;
}

/** What a call rejects with when its `signal` stops it. */
export interface AbortError extends Error {
  name: 'AbortError';
  code: 'ABORT_ERR';
  /** The signal's reason. */
  cause: unknown;
}

// Every asynchronous call

declare global {
  // Merges with Node's or the DOM's, and lets these declarations compile where neither is loaded.
  interface AbortSignal {
    readonly aborted: boolean;
  }
}

export interface Progress {
  /** What the call is doing, in a word or two. A later release may add phases. */
  phase: string;
  done: number;
  /** Absent while it is not known. */
  total?: number;
}

/**
 * A call that has options takes these among them. Any other takes them as its last argument. In any options, a near miss
 * or another call's option gives `ERR_INVALID_ARGUMENT`. Keys of your own are passed over.
 */
export interface CallOptions {
  /**
   * Stops the call, also while it waits, and undoes what it has done. It then rejects with an {@link AbortError}.
   * A call that can no longer turn back finishes, and resolves.
   */
  signal?: AbortSignal;
  /**
   * Called about 20 times a second at most, and never once the call has settled. The last report of a completed phase
   * has `done === total`. If it throws, the call goes on without it.
   */
  onProgress?: (progress: Progress) => void;
}

// Worktrees

export interface CommitWorkingTreeResult {
  /** The new commit's full id, or null if there was nothing to commit. */
  readonly hash: string | null;
  /**
   * The given paths that exist but that git ignores, spelled and ordered as they were given. After them come the nested
   * repositories that lay in a committed folder and were left out, and the submodules that lag behind their pointers.
   */
  readonly skippedIgnored: readonly string[];
}

export interface RemoveOptions extends CallOptions {
  /** Keep the work that exists nowhere else, for {@link IsolatedWorktree.recover}. Default: true. */
  keepDiscarded?: boolean;
}

/**
 * Gives each agent a worktree in `<cwd>/.goodvibes/.worktrees/agent-<id>`, on the branch `agent/<id>`.
 *
 * @example
 * const agents = new AgentWorktree(process.cwd());
 * const folder = await agents.create('reviewer');
 * // The agent works and commits in `folder`.
 * await agents.merge('reviewer');
 */
export declare class AgentWorktree {
  /** @param cwd A folder in a repository. It is not looked at until a method is called. */
  constructor(cwd: string);
  /**
   * Checks HEAD out on a new branch, and returns the folder's absolute path. A failure leaves nothing behind.
   * Rejects with `ERR_FOLDER_OCCUPIED` or `ERR_BRANCH_EXISTS` if the id is in use.
   */
  create(agentId: string, options?: CallOptions): Promise<string>;
  /**
   * Merges the agent's commits into the current branch, then removes its worktree and branch. Returns false if it had
   * none. Rejects, keeping both, with `ERR_MERGE_CONFLICT` or `ERR_UNCOMMITTED_WORK`.
   */
  merge(agentId: string, options?: CallOptions): Promise<boolean>;
  /**
   * Commits in `cwd`'s own working tree. Anything else that is staged stays staged, and a failure leaves the index
   * as it was. While a conflict is open it rejects with `ERR_MERGE_IN_PROGRESS`, and says "unmerged".
   *
   * @param paths Literal paths, absolute or relative to `cwd`. Those that name nothing are dropped. Without any, the
   * commit takes all of `cwd` except its `.goodvibes` folder.
   */
  commitWorkingTree(message: string, paths?: string[], options?: CallOptions): Promise<CommitWorkingTreeResult>;
  /** Null before the first commit, and outside a repository. */
  currentHead(options?: CallOptions): Promise<string | null>;
  /** Removes the agent's worktree and branch without merging, as {@link IsolatedWorktree.remove} does. */
  cleanup(agentId: string, options?: RemoveOptions): Promise<void>;
}

export type IntegrationOutcome =
  /** The base branch now holds the item's work, and stands at `hash`. */
  | { readonly status: 'merged'; readonly hash: string }
  /** These paths conflict, or the item's commits hold an open conflict in them. The root was left as it was. */
  | { readonly status: 'conflict'; readonly files: readonly string[] }
  /** The item has no commit that the base branch lacks. From `land()`, also: no change that it lacks. */
  | { readonly status: 'empty' };

export interface WorktreeSetup extends CallOptions {
  /**
   * The revision at which a new branch starts, such as `origin/main`, a tag or an id. Without it, `create()` takes the
   * root's HEAD and `open()` the base branch. One that names no commit rejects with `ERR_INVALID_ARGUMENT`.
   */
  startPoint?: string;
  /**
   * The root's ignored files that match these gitignore patterns are copied into a new worktree. Links, virtual
   * environments and build files then lead to the worktree's own code, and a database comes with its log.
   */
  copyIgnored?: readonly string[];
  /**
   * Like `copyIgnored`, but the files are hard links where the disk allows. They take no space, and a program that
   * writes into one changes the root's file as well. A database, and a file that must differ in the worktree, is copied.
   */
  linkIgnored?: readonly string[];
  /**
   * Also check out the submodules, at every depth, and those that the item gains later. Those that the root has need no
   * network. Default: false.
   */
  submodules?: boolean;
}

export interface WorktreeStatus {
  /** The branch that the folder is on, which the agent may have switched. Null if it is detached, or missing. */
  branch: string | null;
  /** Null if the folder is missing, or has no commit. */
  head: string | null;
  /** How many of the item's own commits have not landed. The merge commit of a sync is one. */
  ahead: number;
  /** How many of the base branch's commits the item lacks. */
  behind: number;
  /** What has stopped half-way in the folder. A `sync()` that met a conflict is a `merge`. */
  unfinished: 'merge' | 'rebase' | 'cherry-pick' | 'revert' | null;
  /** Each path that differs from HEAD, in the index or on disk, sorted. A new file is `added` once it is staged. */
  files: { path: string; status: 'added' | 'modified' | 'deleted' | 'untracked' | 'conflicted' }[];
}

export interface DiffOptions extends CallOptions {
  /** Compare with the files as they are now, also the untracked ones, instead of the last commit. Default: false. */
  uncommitted?: boolean;
}

export interface SyncOptions extends CallOptions {
  /**
   * `rebase` copies the item's own commits onto the base branch, and keeps its uncommitted edits. Its conflict changes
   * nothing: a plain `sync()` then leaves that conflict in the files. Default: `merge`.
   */
  strategy?: 'merge' | 'rebase';
}

export interface ItemCommit {
  id: string;
  /** Whole, without its last newline. */
  message: string;
  author: { name: string; email: string };
  /** The author's date, in ISO 8601 and UTC. */
  date: string;
}

export type SyncOutcome =
  /** The item already has every commit of the base branch. */
  | { status: 'current' }
  /** It has them now, and stands at `hash`. */
  | { status: 'updated'; hash: string }
  /** The merge has stopped at these files, which are sorted. */
  | { status: 'conflict'; files: string[] };

export interface LandOptions extends CallOptions {
  /**
   * `merge`, the default, fast-forwards if it can. `squash` makes one commit, by the first commit's author and with
   * credit to the others. `rebase` copies each commit with its author, date and message, in a straight line.
   */
  strategy?: 'merge' | 'squash' | 'rebase';
  /** For a merge commit, in place of git's default; for a squash, in place of the commits' messages. */
  message?: string;
  /**
   * Checks what would land, in the item's folder, which must be clean and is first brought up to the base branch. To
   * refuse, throw or return `false`: `land()` rejects with that value or `ERR_VERIFY_FAILED`, and the item is put back.
   * Verified landings on a branch take turns, across processes too. It runs again if the base branch moves meanwhile,
   * four times in all. It must not change a tracked file.
   */
  verify?: (candidate: { path: string; signal: AbortSignal }) => unknown;
}

/**
 * One work item's worktree, from `create()` or `open()` to `remove()` or `evict()`.
 *
 * @example
 * const item = new IsolatedWorktree(root, `${root}/.goodvibes/.worktrees/fix`, 'ws/fix', 'main');
 * await item.open({ copyIgnored: ['/.env'] });
 * await item.commit('Fix the parser', ['src/parser.js']);
 * const { status } = await item.integrate();
 * if (status === 'merged' && (await item.isClean())) await item.remove();
 */
export declare class IsolatedWorktree {
  /** As it was given, so a relative one starts at `rootDir`, not at the current directory. */
  readonly path: string;
  readonly branch: string;
  /**
   * Nothing is looked at until a method is called.
   *
   * @param rootDir A working tree of the repository. `integrate()` merges there.
   * @param path The item's folder. A relative one starts at `rootDir`.
   * @param branch The item's branch.
   * @param baseBranch The branch that the work is for, such as `main` or `heads/main`. `integrate()` needs `rootDir` to be on it.
   */
  constructor(rootDir: string, path: string, branch: string, baseBranch: string);
  /**
   * Checks the root's HEAD out on a new branch. A failure leaves nothing behind.
   * Rejects with `ERR_FOLDER_OCCUPIED` or `ERR_BRANCH_EXISTS`.
   */
  create(setup?: WorktreeSetup): Promise<void>;
  /**
   * Makes sure that the worktree exists, and says how: it was made from the base branch, it was there already, or its
   * surviving branch was checked out again. Never discards a file. Rejects with `ERR_WRONG_BRANCH`, or
   * `ERR_NOT_A_WORKTREE` for a folder that cannot be repaired.
   */
  open(setup?: WorktreeSetup): Promise<'created' | 'adopted' | 'restored'>;
  /**
   * Makes this item from discarded work: its commits are on the branch, and what was uncommitted is uncommitted again.
   * The entry is then gone from {@link listDiscarded}. Rejects with `ERR_FOLDER_OCCUPIED` or `ERR_BRANCH_EXISTS` if the
   * item's names are in use, and with `ERR_INVALID_ARGUMENT` if no entry has this id.
   *
   * @example
   * const [{ id }] = await listDiscarded(root);
   * await new IsolatedWorktree(root, `${root}/.goodvibes/.worktrees/again`, 'ws/again', 'main').recover(id);
   */
  recover(id: string, setup?: WorktreeSetup): Promise<void>;
  /**
   * As {@link AgentWorktree.commitWorkingTree}, in the item's folder, where it also takes what the agent has staged, and
   * concludes a merge whose conflicts are resolved. Rejects with `ERR_WRONG_BRANCH` if the folder is no longer on the
   * item's branch. After any rejection but an abort, the item does not land until someone commits or it is clean.
   */
  commit(message: string, paths?: string[], options?: CallOptions): Promise<CommitWorkingTreeResult>;
  /** The worktree's HEAD. Null if the folder is not a worktree, or has no commit. */
  currentHead(options?: CallOptions): Promise<string | null>;
  /** Whether nothing is staged, edited or untracked. A missing folder is clean, and an unreadable one is not. */
  isClean(options?: CallOptions): Promise<boolean>;
  /** Whether the item's branch has a commit that has not landed, and that the base branch's upstream lacks too. */
  branchHasCommits(options?: CallOptions): Promise<boolean>;
  /** The item's own commits that have not landed, newest first, without a sync's merges. It needs no worktree. */
  commits(options?: CallOptions): Promise<ItemCommit[]>;
  /**
   * A committed file as git stores it, for a side-by-side view. `head`, the default, is the item's last commit, and `base`
   * the old side of `diff()`. Null if no file is there. The path is absolute, or starts at the item's folder.
   */
  readFile(path: string, options?: { at?: 'head' | 'base' } & CallOptions): Promise<Uint8Array | null>;
  /**
   * Merges the item's branch into the base branch, in the root. Removes nothing. Rejects, with the root as it was,
   * with `ERR_WOULD_OVERWRITE`, `ERR_UNCOMMITTED_WORK`, `ERR_MERGE_IN_PROGRESS` or `ERR_NO_IDENTITY`; with
   * `ERR_WRONG_BRANCH` if the root has left the base branch, or the worktree has work off the item's; and with
   * `ERR_NESTED_REPOSITORY` or `ERR_UNSAFE_PATH` if any commit adds a bare pointer to a repository, or checkpoints.
   */
  integrate(options?: CallOptions): Promise<IntegrationOutcome>;
  /**
   * Puts the item's commits on the base branch, in whichever working tree has that checked out, or else by moving just
   * the ref. Afterwards the item stands on what landed, and keeps its uncommitted edits. A conflict changes nothing.
   *
   * Rejects as {@link IsolatedWorktree.integrate} does, though the root may be on any branch. With `verify`, it also
   * rejects with `ERR_UNCOMMITTED_WORK` unless the worktree is clean, and with `ERR_FILE_CHANGED` if a tracked file
   * changes or the base branch keeps moving.
   *
   * @example
   * await item.land({
   *   strategy: 'squash',
   *   verify: ({ path, signal }) => promisify(execFile)('npm', ['test'], { cwd: path, signal }),
   * });
   */
  land(options?: LandOptions): Promise<IntegrationOutcome>;
  /**
   * Merges the base branch into the item. A conflict stays in the item's files: edit them, and `commit()` concludes the
   * merge. Rejects with `ERR_WOULD_OVERWRITE` or `ERR_UNCOMMITTED_WORK` if an edit or a staged change is in the way, and
   * with `ERR_MERGE_IN_PROGRESS` while an earlier merge is unfinished.
   */
  sync(options?: SyncOptions): Promise<SyncOutcome>;
  /**
   * Puts the item back to how it was before a `sync()` that met a conflict. Files that were edited since then go to
   * {@link listDiscarded}. Without an unfinished merge, it does nothing.
   */
  abortSync(options?: CallOptions): Promise<void>;
  /**
   * Where the item stands, and what is uncommitted. It waits for no other call, takes no lock and writes no index, so it
   * can be polled while the agent works. Rejects with `ERR_NOT_A_WORKTREE` if the folder holds something else.
   */
  status(options?: CallOptions): Promise<WorktreeStatus>;
  /**
   * Yields `status()` at once, and again soon after it has changed, or a file that it lists has. A slow consumer gets
   * only the newest. Leaving the loop ends the watch, and an abort rejects with an `AbortError`.
   */
  watch(options?: WatchOptions): AsyncIterable<WorktreeStatus>;
  /** `git diff base...branch`, with its names and its stat. All are empty if it cannot be read. */
  diff(options?: DiffOptions): Promise<{ files: string[]; unifiedDiff: string; stat: string }>;
  /**
   * What a merge would bring in, and the paths that it would report as conflicts. The base branch need not be checked
   * out. Changes no ref or file.
   */
  preview(options?: CallOptions): Promise<{
    /** A binary file has null for both counts. */
    files: { path: string; added: number | null; removed: number | null }[];
    conflicts: string[];
  }>;
  /**
   * Removes the folder and the branch. Work that exists nowhere else stays in {@link listDiscarded} for 14 days, with
   * the ignored files that are no cache. A rejection leaves the folder: it is locked, is no worktree, or is another item's.
   * A large folder's files are unlinked in the background, which the process waits for as it ends.
   */
  remove(options?: RemoveOptions): Promise<void>;
  /**
   * Frees the disk and keeps the work: commits all that git does not ignore, then removes the folder but not the
   * branch. Checkpoints and the ignored files that are no cache come back with `open()`, while the branch exists. If any
   * other work would not reach the branch, it rejects and keeps the folder.
   */
  evict(options?: CallOptions): Promise<{ preservedCommit: string | null }>;
}

export interface WatchOptions {
  signal?: AbortSignal;
}

export interface ItemInfo {
  /** With the root, this and the next two are the arguments of {@link IsolatedWorktree}. It is absolute. */
  path: string;
  branch: string;
  baseBranch: string;
  /** `missing` means that the folder went without `evict()`. `open()` brings either back. */
  state: 'open' | 'evicted' | 'missing';
  /** As in `status()`. Null if that cannot be told. */
  ahead: number | null;
  /** ISO 8601. For an item that another program made, when it was first opened. */
  createdAt: string;
}

/** Every item that this package made or opened, and whose branch still exists, sorted by branch. Reads no working tree. */
export declare function listItems(rootDir: string, options?: CallOptions): Promise<ItemInfo[]>;

export interface WorktreeInfo {
  path: string;
  /** Null for a detached HEAD. */
  branch: string | null;
  head: string | null;
  /** `missing` means that the folder is gone, and `broken` that git cannot use it. */
  state: 'clean' | 'dirty' | 'missing' | 'broken';
  locked: boolean;
  /** How many of its commits the root's HEAD lacks. `Infinity` for a broken one whose commits cannot be counted. */
  unmergedCommits: number;
}

/**
 * The repository's linked worktrees, sorted by path, but for those that a call is making or removing right now.
 * Changes nothing. Empty outside a repository.
 */
export declare function listWorktrees(rootDir: string, options?: CallOptions): Promise<WorktreeInfo[]>;

/** What one removal kept. */
export interface DiscardedWork {
  id: string;
  /** The worktree's absolute path. */
  path: string;
  branch: string | null;
  /** The item's base branch. Null if the work was no item's, or release 0.1.0 kept it. */
  baseBranch: string | null;
  /** The commit that `recover()` checks out. */
  head: string | null;
  /** ISO 8601. */
  discardedAt: string;
  /** The edited and untracked files, sorted. A nested repository or a folder of checkpoints is one path. */
  files: string[];
  /** The ignored paths that were kept, sorted. They are not among `files`. A folder stands for what it holds. */
  ignored: string[];
  /**
   * What an eviction kept comes back with the next `open()`. `displaced` is what was in the way of an undo, an aborted
   * sync or a turn's rollback.
   */
  reason: 'removed' | 'evicted' | 'displaced';
  /** Of the kept files. Commits lie among git's objects, and do not count. */
  sizeBytes: number;
}

/** Newest first. Changes nothing. Empty outside a repository. */
export declare function listDiscarded(rootDir: string, options?: CallOptions): Promise<DiscardedWork[]>;
/**
 * The entry's commits that no branch has, newest first. Rejects with `ERR_INVALID_ARGUMENT` if no entry has this id.
 */
export declare function discardedCommits(rootDir: string, id: string, options?: CallOptions): Promise<ItemCommit[]>;
/**
 * Deletes discarded work for good, and returns the ids. Every removal does this too, with the default age. What waits for
 * an evicted item stays.
 */
export declare function pruneDiscarded(
  rootDir: string,
  options?: {
    /** Delete what was discarded at least this long ago. Default: 14 days. */
    olderThanMs?: number;
    /** Only say what would be deleted. Default: false. */
    dryRun?: boolean;
  } & CallOptions,
): Promise<string[]>;

/**
 * The bytes of disk that each of these takes, in all of the repository's working trees. `discarded` includes what removals
 * have yet to unlink. Commits do not count. Outside Windows, nor does a file with a hard link elsewhere, which deleting would not free.
 */
export declare function diskUsage(
  rootDir: string,
  options?: CallOptions,
): Promise<{ items: number; discarded: number; spares: number; checkpoints: number }>;

/**
 * Has new worktrees reuse the files of spare checkouts, and removed ones become spares. The repository stores the
 * setting, so it holds for every process. Resolves once the spares are ready.
 */
export declare function keepSpareWorktrees(
  rootDir: string,
  options: {
    /** The most spares to keep. Each takes a checkout's disk space. 0 deletes them, and turns the setting off. */
    count: number;
    /** Gitignore patterns for the ignored paths that a removed worktree hands to the next one. Default: none. */
    keepIgnored?: readonly string[];
  } & CallOptions,
): Promise<void>;

// Checkpoints

/** Further fields are stored and returned as they are. */
export interface Message {
  role: 'user' | 'assistant' | 'system';
  content: string;
}

export interface Checkpoint<M = Message> {
  /** `ck-<UTC date>-<8 hex digits>`. */
  id: string;
  name?: string;
  /** ISO 8601. */
  createdAt: string;
  sessionId: string;
  provider: string;
  model: string;
  messages: M[];
  filesTouched: string[];
  /** HEAD's short id at the time, if the workspace had one. */
  gitHead?: string;
}

/** A checkpoint as a list shows it. */
export interface CheckpointMeta {
  id: string;
  name?: string;
  createdAt: string;
  sessionId: string;
  messageCount: number;
  filesTouchedCount: number;
  gitHead?: string;
}

/**
 * Saves a conversation in `<workspaceRoot>/.codeep/checkpoints`. The file is whole or absent.
 * In a repository it outlives `git clean -fdx`. Throws `ERR_UNSAFE_PATH` if that folder is a symbolic link.
 */
export declare function createCheckpoint(opts: {
  workspaceRoot: string;
  sessionId: string;
  provider: string;
  model: string;
  messages: Message[];
  filesTouched: string[];
  name?: string;
}): Checkpoint;
/** Null if the checkpoint is missing or unreadable. */
export declare function loadCheckpoint(workspaceRoot: string, id: string): Checkpoint | null;
/** Newest first. Unreadable files are left out. */
export declare function listCheckpoints(workspaceRoot: string): CheckpointMeta[];
/** Whether a checkpoint was deleted. */
export declare function deleteCheckpoint(workspaceRoot: string, id: string): boolean;
/** The list as Markdown. */
export declare function formatCheckpointList(metas: CheckpointMeta[]): string;
/** Markdown with the git command that brings the checkpoint's touched files back. */
export declare function buildRewindGitHint(cp: Checkpoint<unknown>): string;

/** Paths are relative to the workspace, with forward slashes, and sorted. */
export interface RestoreResult {
  written: string[];
  deleted: string[];
  /**
   * What was left alone, and so may differ from the checkpoint. A folder stands for all that it holds. A path that was
   * ignored at the checkpoint is listed only if `paths` names it.
   */
  skipped: string[];
  /** Restore this checkpoint to undo. Null after a dry run, or if nothing changed and no `messages` were given. */
  undoId: string | null;
}

export interface CheckpointStoreOptions {
  /**
   * Lets checkpoints share their messages on disk. Every function and store of this package reads them, but the
   * TypeScript module does not see them. Default: false.
   */
  shareMessages?: boolean;
}

/**
 * The same checkpoints through promises, with the workspace's files if you ask for them. `M` is your type of message.
 *
 * @example
 * const store = new CheckpointStore(process.cwd());
 * const { id } = await store.create({ sessionId, provider, model, messages, filesTouched: [], captureFiles: true });
 * const { undoId } = await store.restoreFiles(id);
 */
export declare class CheckpointStore<M = Message> {
  constructor(workspaceRoot: string, options?: CheckpointStoreOptions);
  /** `files.skipped` names what was not captured, such as linked worktrees, and files too large or unreadable. */
  create(
    options: {
      sessionId: string;
      provider: string;
      model: string;
      messages: M[];
      filesTouched: string[];
      name?: string;
      /** Capture every file that is tracked or not ignored. Default: false. */
      captureFiles?: boolean;
      /** A larger file is not captured, and a restore leaves it alone. Default: 20 MiB. */
      maxFileBytes?: number;
    } & CallOptions,
  ): Promise<Checkpoint<M> & { files?: { id: string; skipped: string[] } }>;
  /** Null if there is none. Rejects with `ERR_CHECKPOINT_DAMAGED` if one with shared messages is not whole. */
  load(
    id: string,
    options?: CallOptions,
  ): Promise<(Checkpoint<M> & { files?: { id: string; skipped: string[] } }) | null>;
  list(options?: CallOptions): Promise<CheckpointMeta[]>;
  delete(id: string, options?: CallOptions): Promise<boolean>;
  /**
   * Puts the captured files back, or only those under `paths`. It first takes an undo checkpoint, and changes nothing
   * that this does not hold. What a sync, a landing, a pull or a switch of branch has brought in since stays, and HEAD
   * does not move. Rejects with `ERR_MERGE_CONFLICT` if that work conflicts with the checkpoint's, and with
   * `ERR_COMMIT_NOT_FOUND` if it can no longer be told apart; also with `ERR_CHECKPOINT_NOT_FOUND` or
   * `ERR_CHECKPOINT_WITHOUT_FILES`.
   */
  restoreFiles(
    id: string,
    options?: {
      paths?: string[];
      dryRun?: boolean;
      /** The conversation as it is now. The undo holds it, so that you can load it again. */
      messages?: M[];
    } & CallOptions,
  ): Promise<RestoreResult>;
  /** From one checkpoint's files to those of `to`, or else to the workspace. Rejects as `restoreFiles` does. */
  diff(
    from: string,
    options?: { to?: string; paths?: string[] } & CallOptions,
  ): Promise<{
    /** Sorted by path. A binary file has no counts of lines. */
    files: { path: string; status: 'added' | 'modified' | 'deleted'; added: number | null; removed: number | null }[];
    /** A patch for `git apply`. */
    unifiedDiff: string;
  }>;
  /**
   * Deletes the oldest checkpoints until each given limit holds, frees what only they held, and returns their ids.
   * Rejects with `ERR_INVALID_ARGUMENT` unless it has `keepLast`, `olderThanMs` or `maxBytes`.
   */
  prune(
    options: {
      keepLast?: number;
      olderThanMs?: number;
      /** Of the checkpoints with their files and messages. What a spared one holds too is not counted. */
      maxBytes?: number;
      /** Spares the checkpoints of other sessions. */
      sessionId?: string;
      /** Spares those that you named. That does not include undos. */
      keepNamed?: boolean;
    } & CallOptions,
  ): Promise<string[]>;
}

// A session folder's own files

export declare const PS_MARKER_FILE = '.ps-snapshot-version';
export declare const PS_SENTINEL_FILE = '.ps-turn-inprogress';
export declare const PS_TURN_COMMIT_FILE = '.ps-turn-commit.json';

/** Says which stored version a session folder holds. */
export interface SnapshotMarker {
  version: number;
  turnKey?: string;
  contentHash?: string;
  /** Absent means 0. A folder from another epoch is never used as it is. */
  epoch?: number;
  updatedAt: string;
}

/** Says that a turn began in the folder and has not been stored. */
export interface TurnSentinel {
  turnKey?: string;
  startedAt: string;
}

/** Null if the marker is missing or unreadable. */
export declare function readSnapshotMarker(sessionDir: string): SnapshotMarker | null;
/** Replaces the marker in one step, and makes the folder if need be. */
export declare function writeSnapshotMarker(sessionDir: string, marker: Omit<SnapshotMarker, 'updatedAt'>): void;
/** Null if there is no sentinel. */
export declare function readTurnSentinel(sessionDir: string): (TurnSentinel & { freshChain?: boolean }) | null;
/** Makes the folder if need be. */
export declare function writeTurnSentinel(
  sessionDir: string,
  turnKey?: string,
  options?: { freshChain?: boolean },
): void;
export declare function clearTurnSentinel(sessionDir: string): void;
export declare function turnCommitFilePath(sessionDir: string): string;
/** Keeps a turn's result and any `writeback` in the folder, as JSON, so that they are stored with the snapshot. */
export declare function writeTurnCommitFile(
  sessionDir: string,
  turnKey: string,
  result: unknown,
  writeback?: unknown,
): void;
/** Null if the file is missing or unreadable. */
export declare function readTurnCommitFile(
  sessionDir: string,
): { turnKey: string; result: unknown; writeback?: unknown } | null;
/** In hexadecimal. The file is streamed. */
export declare function sha256File(filePath: string): string;

// Snapshots

export interface SnapshotProbe {
  exists: boolean;
  /** 0 if nothing is stored, or if the snapshot has no version. */
  version: number;
  turnKey?: string;
  /** The SHA-256 of the compressed archive, or with `history` of the manifest that stands for it. */
  contentHash?: string;
  /** Of the compressed archive. */
  sizeBytes?: number;
  /** Of the tar inside it. */
  rawSizeBytes?: number;
  /** The snapshot has no version. */
  legacy?: boolean;
}

export interface SnapshotCommitInput {
  /** The version that the folder started from. */
  baseVersion: number;
  /** The same for every attempt at one turn, and for no other turn. */
  turnKey: string;
}

export interface SnapshotCommitResult {
  version: number;
  contentHash: string;
  sizeBytes?: number;
  rawSizeBytes?: number;
  /** An earlier attempt at this turn had stored it, so nothing was written. */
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

/** The store no longer holds the version that a commit was based on. */
export declare class SnapshotConflictError extends Error {
  code: 'ERR_SNAPSHOT_CONFLICT';
  storedVersion: number;
  storedTurnKey?: string;
  constructor(sessionId: string, baseVersion: number, storedVersion: number, storedTurnKey?: string);
}

/** Each epoch of a session is a chain of versions of its own. The default epoch is 0. */
export interface VersionedSnapshotStore {
  /** Reads what is stored, but not the archive. */
  probeSnapshot(sessionId: string, epoch?: number, options?: CallOptions): Promise<SnapshotProbe>;
  /**
   * Stores the session folder as the version after `baseVersion`, and leaves the folder in place.
   * Rejects with a {@link SnapshotConflictError} if another turn got there first.
   */
  commitSnapshot(
    sessionId: string,
    input: SnapshotCommitInput,
    epoch?: number,
    options?: CallOptions,
  ): Promise<SnapshotCommitResult>;
  /** Checks the stored snapshot, and swaps it in for the session folder. Writes no marker. */
  hydrateSnapshot(sessionId: string, epoch?: number, options?: CallOptions): Promise<SnapshotHydrateResult>;
}

/** Whether this is epoch 0, whose stored names carry no epoch. */
export declare function isLegacyEpoch(epoch: number | undefined): boolean;
/** Whether `store` has the three methods. */
export declare function supportsVersionedSnapshots(store: unknown): store is VersionedSnapshotStore;

// Session stores

export interface SessionStoreOptions {
  /** A session folder that lacks one of these is not stored. Default: `['workspace.yaml']`. */
  requiredFiles?: readonly string[];
  /** The most that a snapshot may unpack to. Default: 64 GiB. */
  maxUnpackedBytes?: number;
  /** The most files, links and folders that a snapshot may hold. Default: 1,000,000. */
  maxEntries?: number;
  /**
   * Has each commit store only what changed, and keep this many earlier versions, from 0 up. Left out, each session keeps
   * what it has, and a new one is stored as whole archives, which TypeScript workers can read. `false` takes a session's
   * history away with its next commit.
   */
  history?: number | false;
  /** Gitignore patterns for paths of a session that are never stored, such as `/auth.json`. A hydrate leaves them in place. */
  exclude?: readonly string[];
}

export interface Turn extends CallOptions {
  /** The same for every attempt at one turn, and for no other turn. */
  turnKey: string;
  /** Default: 0. */
  epoch?: number;
  /**
   * Stores this item's commits and uncommitted work in the same swap as the session. Before the body, the item is opened,
   * on any clone. It is rolled back only if its last turn failed or the store has other code by now, and what differed
   * is then kept as discarded work.
   *
   * Rejects before the body with `ERR_COMMIT_NOT_FOUND` if the clone must fetch first. Stores nothing if the body leaves
   * the item off its branch (`ERR_WRONG_BRANCH`), in a rebase (`ERR_MERGE_IN_PROGRESS`), or with a repository that is
   * not ignored (`ERR_NESTED_REPOSITORY`).
   */
  worktree?: IsolatedWorktree;
}

export type TurnOutcome<T> =
  /** The body ran, and the store has its files and its result. */
  | { status: 'committed'; version: number; result: T }
  /** The store already had this turn. `version` and `result` are its own, and the folder holds the newest version. */
  | { status: 'replayed'; version: number; result: T }
  /** The body ran, but another turn was stored first, or the session was deleted. The store has nothing of this one. */
  | { status: 'superseded'; storedVersion: number; storedTurnKey?: string; result: T };

/** The methods of all four stores, with or without `history`. A session's folder is `<sessionStateDir>/<sessionId>`. */
export interface SessionStore extends VersionedSnapshotStore {
  /**
   * Stores the folder without a version, then deletes it. Over a versioned snapshot it only frees the folder. One that has
   * work which the store lacks, and must not take, is set aside.
   */
  dehydrate(sessionId: string, meta?: Record<string, unknown>, epoch?: number, options?: CallOptions): Promise<void>;
  /** As `hydrateSnapshot`, without the result. */
  hydrate(sessionId: string, epoch?: number, options?: CallOptions): Promise<void>;
  /**
   * Stores the folder without a version, and keeps it. Does nothing over a version, after a delete, or while a turn is
   * unfinished. Rejects with `ERR_SNAPSHOT_CONFLICT` if the stored snapshot has work that the folder lacks.
   */
  checkpoint(sessionId: string, epoch?: number, options?: CallOptions): Promise<void>;
  /** The compressed size, or undefined if nothing is stored. */
  getSnapshotSizeBytes(sessionId: string, epoch?: number, options?: CallOptions): Promise<number | undefined>;
  exists(sessionId: string, epoch?: number, options?: CallOptions): Promise<boolean>;
  /** Deletes one epoch's snapshot and turn keys from the store, and this worker's set-aside folders and excluded files of it. */
  delete(sessionId: string, epoch?: number, options?: CallOptions): Promise<void>;
  deleteAllEpochs(sessionId: string, options?: CallOptions): Promise<void>;
  /**
   * Brings the session folder up to date, runs `body`, and stores the folder with the result, which must be JSON.
   * A turn key is stored once, however often and wherever it is tried. If `body` throws, so does this.
   * If `body` has returned and the commit fails, a retry on this worker stores that work without running `body` again.
   * A file that stays open is good for as long as turns start `warm`.
   *
   * @example
   * await store.runTurn('s1', { turnKey: 't1' }, async ({ sessionDir }) => agent.reply(sessionDir));
   */
  runTurn<T>(
    sessionId: string,
    turn: Turn,
    body: (context: {
      sessionDir: string;
      start: 'fresh' | 'warm' | 'hydrated';
      baseVersion: number;
      /** The turn's own. */
      signal?: AbortSignal;
    }) => T | Promise<T>,
  ): Promise<TurnOutcome<T>>;
  /**
   * Each session whose id starts with `prefix`, once for each of its epochs, in any order. Entries are fetched a page at
   * a time as you iterate, and no archive is read.
   */
  listSessions(options?: { prefix?: string } & CallOptions): AsyncIterable<{
    sessionId: string;
    epoch: number;
    /** What `getSnapshotSizeBytes` gives. */
    sizeBytes: number;
    updatedAt: string;
  }>;
  /** The versions that can be forked or reverted to, from the current one back. Empty if nothing is stored. */
  listVersions(
    sessionId: string,
    options?: { epoch?: number } & CallOptions,
  ): Promise<{ version: number; turnKey?: string; storedAt: string }[]>;
  /**
   * One file of `version`, or else of the current one, without touching the session's folder. Null if that version has
   * no such file. With a history, it fetches little more than the file. Rejects with `ERR_SNAPSHOT_NOT_FOUND` if the
   * version is not kept.
   */
  readFile(
    sessionId: string,
    path: string,
    options?: { version?: number; epoch?: number } & CallOptions,
  ): Promise<Uint8Array | null>;
  /**
   * Reads every kept version, and gives those that cannot be hydrated, oldest first. Changes nothing. Rejects with
   * `ERR_SNAPSHOT_NOT_FOUND` if nothing is stored.
   */
  verify(sessionId: string, options?: { epoch?: number } & CallOptions): Promise<{ damagedVersions: number[] }>;
  /**
   * Removes session folders from this worker, least recently used first, until each given limit holds, and gives their
   * ids. It takes only this store's folders, and only those that the store can give back whole or whose session was deleted.
   * The store may also have lost such a session, so its folder is set aside unless this worker made the delete.
   */
  evictLocal(options: { olderThanMs?: number; maxBytes?: number } & CallOptions): Promise<string[]>;
  /**
   * Copies `version` of that `epoch`, or else its current one, to version 1 in epoch 0 of a new session. Rejects with
   * `ERR_SNAPSHOT_NOT_FOUND` if the version is not kept, and with a {@link SnapshotConflictError} if the new session exists.
   */
  fork(
    sessionId: string,
    newSessionId: string,
    options?: { version?: number; epoch?: number } & CallOptions,
  ): Promise<SnapshotCommitResult>;
  /**
   * Commits the files of `version` as the version after `baseVersion`, with the outcomes of `commitSnapshot`. Rejects with
   * `ERR_SNAPSHOT_NOT_FOUND` if it is not kept. The session folder changes only with the next turn or hydrate.
   */
  revert(
    sessionId: string,
    options: { version: number; baseVersion: number; turnKey: string; epoch?: number } & CallOptions,
  ): Promise<SnapshotCommitResult>;
}

/** PilotSwarm's name for the methods that know no version: the type of its worker's `sessionStore`. */
export type SessionStateStore = Pick<
  SessionStore,
  'dehydrate' | 'hydrate' | 'checkpoint' | 'getSnapshotSizeBytes' | 'exists' | 'delete' | 'deleteAllEpochs'
>;

/** A provider of the AWS SDK, such as `fromNodeProviderChain()`. It is asked again shortly before `expiration`. */
export type S3CredentialProvider = () => Promise<{
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
  expiration?: Date;
}>;

/** A credential of `@azure/identity`, such as `DefaultAzureCredential`. It is asked again shortly before its token expires. */
export interface AzureTokenCredential {
  getToken(scopes: string | string[]): Promise<{ token: string; expiresOnTimestamp: number } | null>;
}

/** A key of yours, which the service uses for each request and does not keep. It needs an `https` endpoint. */
export interface CustomerKeyEncryption {
  /** 32 bytes, or those in base64. */
  customerKey: Uint8Array | string;
}

export interface SessionBlobStoreOptions extends SessionStoreOptions {
  /** How Azure encrypts what is stored. `scope` names an encryption scope. Default: as the container is set up. */
  serverSideEncryption?: { scope: string } | CustomerKeyEncryption;
}

// Each class takes its methods from the interface of the same name.
/* oxlint-disable typescript/no-unsafe-declaration-merging */

export interface FilesystemSessionStore extends SessionStore {}
/** Snapshots in a folder, which TypeScript workers may share. */
export declare class FilesystemSessionStore {
  /**
   * @param storeDir Default: `~/.copilot/session-store`.
   * @param sessionStateDir Default, for every store: `~/.copilot/session-state`.
   */
  constructor(storeDir?: string, sessionStateDir?: string, options?: SessionStoreOptions);
}

export interface SessionBlobStore extends SessionStore {}
/** Snapshots in an existing Azure Blob container, `copilot-sessions` by default, which TypeScript workers may share. */
export declare class SessionBlobStore {
  constructor(
    connectionString: string,
    containerName?: string,
    sessionStateDir?: string,
    options?: SessionBlobStoreOptions,
  );
  /** Signs in with an identity in the place of a connection string. */
  constructor(
    config: {
      accountUrl: string;
      /** Only `'ambient'` tries the machine's managed or workload identity. */
      credentials: AzureTokenCredential | 'ambient';
      containerName?: string;
      sessionStateDir?: string;
    } & SessionBlobStoreOptions,
  );
}

export interface S3SessionStore extends SessionStore {}
/** Snapshots in an existing S3 bucket. */
export declare class S3SessionStore {
  constructor(
    config: {
      bucket: string;
      /** Only `'ambient'` looks in the environment or asks the machine's identity service. */
      credentials:
        { accessKeyId: string; secretAccessKey: string; sessionToken?: string } | S3CredentialProvider | 'ambient';
      /** Default: `AWS_REGION`, or else `us-east-1`. */
      region?: string;
      /** The URL of a server that is compatible with S3. */
      endpoint?: string;
      /** Names the bucket in the host, as in `bucket.s3.example.com`, and not in the path. Default: false. */
      virtualHosted?: boolean;
      /** How S3 encrypts what is stored. Default: as the bucket is set up. */
      serverSideEncryption?:
        | { algorithm: 'AES256' }
        | { algorithm: 'aws:kms' | 'aws:kms:dsse'; kmsKeyId?: string; bucketKeyEnabled?: boolean }
        | CustomerKeyEncryption;
      prefix?: string;
      sessionStateDir?: string;
    } & SessionStoreOptions,
  );
}

export interface PostgresSessionStore extends SessionStore {}
/** Snapshots in PostgreSQL. The tables are made on first use. */
export declare class PostgresSessionStore {
  constructor(config: { connectionString: string; schema?: string; sessionStateDir?: string } & SessionStoreOptions);
  /** Ends the connections. Later calls reject with `ERR_STORE_CLOSED`. */
  close(): Promise<void>;
}
