#!/bin/sh
# Installs, into .servers/, the servers that the store tests and the benchmark start on 127.0.0.1.
# Needs npm and micromamba. PostgreSQL and PgBouncer are the system's; if there are none, apt installs Debian's.
# On macOS, first run `brew install postgresql@17 pgbouncer`, and put `initdb` on the PATH.
set -eu
servers="$(cd "$(dirname "$0")/.." && pwd)/.servers"
mkdir -p "$servers"

if [ ! -e "$servers/azurite/node_modules/azurite/package.json" ]; then
  npm install --prefix "$servers/azurite" --no-audit --no-fund --ignore-scripts azurite@3.35.0
fi

# The other servers, and the way that the tests start them, are for Linux and macOS.
case "$(uname)" in MINGW* | MSYS*) exit 0 ;; esac

if [ ! -x "$servers/minio/bin/minio" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "MinIO comes from conda-forge: install micromamba, and run this again." >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$servers/minio" --override-channels --channel conda-forge \
    minio-server=2025.01.20.14.49.07
fi

postgres_folder() {
  for initdb in /usr/lib/postgresql/*/bin/initdb "$(command -v initdb || true)"; do
    if [ -x "$initdb" ]; then dirname "$(dirname "$(realpath "$initdb")")"; fi
  done | tail -n 1
}

apt_install() {
  if [ "$(id -u)" = 0 ]; then as_root="env"; else as_root="sudo env"; fi
  $as_root apt-get update
  $as_root DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
}

if [ ! -x "$servers/postgres/bin/initdb" ]; then
  if [ -z "$(postgres_folder)" ]; then apt_install postgresql openssl; fi
  ln -sfn "$(postgres_folder)" "$servers/postgres"
fi

if [ ! -x "$servers/pgbouncer" ]; then
  PATH="$PATH:/usr/sbin"
  if ! command -v pgbouncer >/dev/null; then apt_install pgbouncer; fi
  ln -sfn "$(command -v pgbouncer)" "$servers/pgbouncer"
fi

# The checkpoints' tests write SQLite databases with it.
if ! python3 -c 'import sqlite3' 2>/dev/null; then apt_install python3; fi
