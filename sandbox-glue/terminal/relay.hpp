// Stands between the real terminal and the sandbox, which never gets a descriptor of that.
#pragma once

#include <memory>
#include <optional>

#include "sandbox-glue/launch/sandbox.hpp"
#include "sandbox-glue/terminal/device.hpp"
#include "sandbox-glue/terminal/keyboard.hpp"

namespace postern {

class TerminalRelay {
 public:
  // Null if no standard stream is a terminal. SIGTTIN, SIGTTOU and SIGPIPE must be blocked.
  static Result<std::unique_ptr<TerminalRelay>> open();
  explicit TerminalRelay(int terminal) : device_(terminal) {}

  // Output to a pipe is relayed too, since it may end on the same screen.
  const StandardStreams& streams() const { return streams_; }
  // Starts relaying. The sandbox must outlive this.
  void attach(SandboxCommand& sandbox);
  // In a pipeline the keyboard is left to others, such as a pager, until the command wants it.
  void take_keyboard();
  void copy_window_size();
  // Looks again at who has the terminal.
  void refresh();
  // Shows what the sandbox has written so far, and gives the terminal back until `refresh`.
  Task<> let_go();
  // For when the sandbox is gone: passes on the rest of its output, and gives the terminal back.
  Task<> finish();
  // The last few KiB that the sandbox wrote to the screen.
  const std::string& last_output() const { return last_output_; }

  bool in_foreground() const { return foreground_; }
  bool held() const { return held_; }
  Signal& changed() { return changed_; }

  // For questions. While held, no output passes, and input goes to `next_input`.
  void hold(bool held);
  Task<TerminalInput> next_input();
  void type(std::string_view bytes);
  void interrupt();
  bool command_draws_screen() const;
  Task<> make_command_redraw();
  TerminalDevice& device() { return device_; }

 private:
  struct Source {
    explicit Source(UniqueFd opened) : fd(std::move(opened)), watch(fd.get()) {}
    UniqueFd fd;
    Watch watch;
  };

  Result<> relay_through_pipe(std::size_t stream);
  Task<> copy_pipe(UniqueFd reader, int destination);
  Task<> copy_output(Source& from, SharedStream& to);
  void note_shown(std::string_view output);
  Task<> copy_pty();
  Task<> read_keyboard();
  void deliver(std::string_view bytes);
  Task<> write_typed();
  Task<> follow_foreground();

  TerminalDevice device_;
  StandardStreams streams_{0, 1, 2};
  bool in_pipeline_ = false;
  std::vector<UniqueFd> pipe_writers_;
  SandboxCommand* sandbox_ = nullptr;
  std::optional<Source> pty_;
  bool foreground_ = false;
  bool keyboard_ = false;
  bool held_ = false;
  bool writing_to_screen_ = false;
  bool ended_ = false;
  Signal changed_;
  std::string last_output_;
  InputSorter input_sorter_;
  TerminalInput held_input_;
  std::string typed_;  // on its way to the pty
  Jobs pipe_jobs_;
  Jobs pty_job_;
  Jobs input_jobs_;
};

}  // namespace postern
