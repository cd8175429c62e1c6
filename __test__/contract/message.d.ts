// The type that checkpoints.d.ts takes from its program.
export interface Message {
  role: 'user' | 'assistant' | 'system';
  content: string;
}
