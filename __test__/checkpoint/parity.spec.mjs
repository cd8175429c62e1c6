import { parityTests } from '../support/parity.mjs';

await parityTests('checkpoint');
