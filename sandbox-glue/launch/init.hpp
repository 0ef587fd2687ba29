// Process 1 of the sandbox: Postern's own binary, started afresh by bubblewrap with nothing secret.
// It makes the pty, starts the command, and passes signals in and stops out. For each further
// command it forks a copy of itself that does the same, so all have the same confinement.
#pragma once

#include <string_view>

namespace postern {

// Where the binary is mounted, and the argv[0] that makes it the init.
inline constexpr std::string_view sandbox_init_path = "/run/postern-init";
// Where a file that is stdin is mounted read-only. The command gets it from there, because the
// original descriptor could be opened anew for writing.
inline constexpr const char* sandbox_stdin_path = "/run/postern-stdin";

// The descriptors that it starts with. 0 to 2 are bubblewrap's.
enum InitDescriptor : int {
  init_control_fd = 3,  // a stream socket for the bytes below
  // A file of NUL-ended strings: one letter for each standard stream (`t` for the pty, `-` for the
  // descriptor below), the environment, an empty string, and the command.
  init_plan_fd,
  init_stdin_fd,
  init_stdout_fd,
  init_stderr_fd,
  init_descriptor_count,
};

// To the init. Any smaller byte is a signal for the command. When the socket closes, the init ends.
enum class InitOrder : char {
  start = 'A',
  give_keyboard,  // make the command the foreground job of the pty
  freeze,
  thaw,
  replace_mounted_files,  // for the commands that start from now on
  // With the control socket, the plan and a lifeline for a further command. On that socket come
  // first the letters of its streams, with a descriptor for each.
  join,
};

enum class InitReport : char {
  ready = 'a',     // with the mount namespace, and the pty's master if there is one
  wants_keyboard,  // the command has tried to use the pty from the background
  stopped,
  processes,  // before `ready`, with the sandbox's /proc
  ended,      // of a further command, followed by a byte with its status
};

// Plus the number of the signal that has ended a command.
inline constexpr int signalled_status = 128;

// Exits with the command's status, which ends every other process of the sandbox.
[[noreturn]] void run_sandbox_init();

}  // namespace postern
