import { describe } from 'vitest';
import { available, startAzurite, startMinio, startPostgres } from '../../scripts/servers.mjs';
import { history } from './suites/history.mjs';
import { versions } from './suites/versions.mjs';
import { describeWithServer } from './support/workers.mjs';

function define(server) {
  history(server);
  versions(server);
}

describe('a folder', () => define(undefined));
describeWithServer('Azurite', available.azure, startAzurite, define);
describeWithServer('MinIO', available.s3, startMinio, define);
describeWithServer('PostgreSQL', available.postgres, startPostgres, define);
