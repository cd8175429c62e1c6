import { calls } from './suites/calls.mjs';
import { conformance } from './suites/conformance.mjs';
import { turns } from './suites/turns.mjs';

conformance(undefined, ({ shelf }) => shelf.write({ 's1.v1.tar.br': 'other bytes' }));
turns(undefined);
calls(undefined);
