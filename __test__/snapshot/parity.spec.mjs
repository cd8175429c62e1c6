import { describe } from 'vitest';
import { parityTests } from '../support/parity.mjs';

describe('protocol files', () => parityTests('snapshot-files'));
describe('filesystem store', () => parityTests('snapshot-store'));
describe('stores that the originals wrote', () => parityTests('snapshot-stored'));
