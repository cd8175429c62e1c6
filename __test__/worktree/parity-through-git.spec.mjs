import { worktreeParity } from './support.mjs';

await worktreeParity('cli');
