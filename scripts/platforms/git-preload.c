// Preloaded into Linux's git, so that under Wine it behaves as Git for Windows does.
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int ends_with(const char *text, const char *end) {
  return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

// A script needs no executable bit.
static void let_run(const char *path) {
  struct stat found;
  if (!stat(path, &found) && S_ISREG(found.st_mode) && !(found.st_mode & S_IXUSR)) chmod(path, found.st_mode | S_IXUSR);
}

// In a worktree's link files, "gitdir: Z:/tmp/a" reads as "gitdir: /tmp/a".
ssize_t read(int file, void *buffer, size_t room) {
  ssize_t size = syscall(SYS_read, file, buffer, room);
  char *text = buffer, *drive = text + (size > 8 && !memcmp(text, "gitdir: ", 8) ? 8 : 0);
  if (size > 16 && !memcmp(drive, "Z:/tmp/", 7)) {
    memmove(drive, drive + 2, text + size - drive - 2);
    memset(text + size - 2, '\n', 2);
  }
  return size;
}

// `git init` tries out modes, symlinks and case. These three give it the answers that it gets on Windows.
int chmod(const char *path, mode_t mode) { return ends_with(path, "/config") ? 0 : syscall(SYS_chmod, path, mode); }

int symlink(const char *target, const char *path) { return errno = EPERM, -1; }

int access(const char *path, int how) {
  if (how == X_OK) let_run(path);
  return ends_with(path, "/CoNfIg") ? 0 : syscall(SYS_access, path, how);
}

int execve(const char *path, char *const arguments[], char *const variables[]) {
  let_run(path);
  return syscall(SYS_execve, path, arguments, variables);
}
