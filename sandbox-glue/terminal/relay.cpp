#include "sandbox-glue/terminal/relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <csignal>

namespace postern {
namespace {

constexpr std::size_t relay_chunk_size = 65536;
constexpr std::size_t max_typed_bytes = 65536;
constexpr std::chrono::milliseconds terminal_poll_time{100};
constexpr std::size_t last_output_bytes = 4096;

std::optional<unsigned> terminal_number(int fd) {
  unsigned number = 0;
  if (::isatty(fd) == 0) return std::nullopt;
  ::ioctl(fd, TIOCGDEV, &number);
  return number;
}

struct stat stream_status(int fd) {
  struct stat status{};
  ::fstat(fd, &status);
  return status;
}

bool leads_to_program(int fd) {
  const auto mode = stream_status(fd).st_mode;
  return S_ISFIFO(mode) || S_ISSOCK(mode);
}

bool stderr_joins_stdout() {
  const auto out = stream_status(STDOUT_FILENO);
  const auto err = stream_status(STDERR_FILENO);
  return out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

bool polls_as(int fd, int event) {
  pollfd watched{fd, POLLIN, 0};
  return ::poll(&watched, 1, 0) == 1 && (watched.revents & event) != 0;
}

Task<> hung_up(SharedStream& stream) {
  while (!polls_as(stream.fd(), POLLHUP)) co_await stream.watch().failed();
}

}  // namespace

Result<std::unique_ptr<TerminalRelay>> TerminalRelay::open() {
  int terminal = 0;
  while (terminal <= STDERR_FILENO && !terminal_number(terminal)) ++terminal;
  if (terminal > STDERR_FILENO) return nullptr;

  auto relay = std::make_unique<TerminalRelay>(terminal);
  for (std::size_t stream = 0; stream < relay->streams_.size(); ++stream) {
    const int fd = relay->streams_[stream];
    const auto number = terminal_number(fd);
    relay->in_pipeline_ |= leads_to_program(fd);
    if (number == terminal_number(terminal)) {
      relay->streams_[stream] = sandbox_pty;
    } else if (fd == STDERR_FILENO && !relay->pipe_writers_.empty() && stderr_joins_stdout()) {
      relay->streams_[stream] = relay->streams_[STDOUT_FILENO];
    } else if (fd != STDIN_FILENO && (number || leads_to_program(fd))) {
      if (auto made = relay->relay_through_pipe(stream); !made) return pass(made);
    }
  }
  return relay;
}

Result<> TerminalRelay::relay_through_pipe(std::size_t stream) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  pipe_jobs_.spawn(copy_pipe(UniqueFd(ends[0]), streams_[stream]));
  streams_[stream] = pipe_writers_.emplace_back(ends[1]).get();
  return {};
}

void TerminalRelay::attach(SandboxCommand& sandbox) {
  sandbox_ = &sandbox;
  pipe_writers_.clear();
  pty_.emplace(sandbox.take_pty_master());
  // Otherwise the terminal is in the modes of a line editor or a pager, and the defaults do better.
  termios modes{};
  if (::tcgetattr(device_.fd(), &modes) == 0 && (modes.c_lflag & ICANON) != 0) {
    ::tcsetattr(pty_->fd.get(), TCSANOW, &modes);
  }
  copy_window_size();
  if (streams_[STDIN_FILENO] == sandbox_pty && !in_pipeline_) take_keyboard();
  refresh();
  pty_job_.spawn(copy_pty());
  input_jobs_.spawn(read_keyboard());
  input_jobs_.spawn(write_typed());
  input_jobs_.spawn(follow_foreground());
}

void TerminalRelay::take_keyboard() {
  if (!std::exchange(keyboard_, true)) sandbox_->order(InitOrder::give_keyboard);
  refresh();
}

void TerminalRelay::copy_window_size() {
  winsize size{};
  if (pty_ && ::ioctl(device_.fd(), TIOCGWINSZ, &size) == 0) {
    ::ioctl(pty_->fd.get(), TIOCSWINSZ, &size);
  }
}

void TerminalRelay::refresh() {
  foreground_ = device_.in_foreground();
  if (foreground_ && (keyboard_ || held_) && !ended_) {
    device_.make_raw(in_pipeline_);
  } else {
    device_.restore();
  }
  if (foreground_) copy_window_size();
  changed_.notify();
}

Task<> TerminalRelay::let_go() {
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  while (pty_ && Clock::now() < deadline &&
         (writing_to_screen_ || polls_as(pty_->fd.get(), POLLIN))) {
    co_await sleep_for(std::chrono::milliseconds(5));
  }
  // A stop must not take a question off the screen.
  while (held_) co_await changed_;
  device_.restore();
}

Task<> TerminalRelay::finish() {
  input_jobs_.cancel();
  hold(false);
  co_await pty_job_.join();
  ended_ = true;
  co_await device_.reset_screen();
  device_.restore();
  co_await pipe_jobs_.join();
}

void TerminalRelay::hold(bool held) {
  held_ = held;
  held_input_ = {};
  refresh();
}

Task<TerminalInput> TerminalRelay::next_input() {
  while (held_input_.bytes.empty()) co_await changed_;
  co_return std::exchange(held_input_, {});
}

void TerminalRelay::type(std::string_view bytes) {
  if (keyboard_ && typed_.size() < max_typed_bytes) typed_ += bytes;
  changed_.notify();
}

void TerminalRelay::interrupt() {
  if (!keyboard_) return sandbox_->signal(SIGINT);
  // A typed key takes effect later. The denial could end the client first, and a shell goes on with
  // its script when a child has not died of the signal.
  termios modes{};
  const bool signals =
      pty_ && ::tcgetattr(pty_->fd.get(), &modes) == 0 && (modes.c_lflag & ISIG) != 0;
  if (!signals || ::ioctl(pty_->fd.get(), TIOCSIG, SIGINT) != 0) type("\x03");
}

bool TerminalRelay::command_draws_screen() const {
  termios modes{};
  return pty_ && ::tcgetattr(pty_->fd.get(), &modes) == 0 && (modes.c_lflag & ICANON) == 0;
}

// Many programs ignore a SIGWINCH that changes nothing.
Task<> TerminalRelay::make_command_redraw() {
  winsize size{};
  if (!pty_ || ::ioctl(device_.fd(), TIOCGWINSZ, &size) != 0 || size.ws_col < 2) co_return;
  --size.ws_col;
  ::ioctl(pty_->fd.get(), TIOCSWINSZ, &size);
  co_await sleep_for(terminal_poll_time);
  copy_window_size();
}

// When the destination closes, so does the pipe, and the command gets its SIGPIPE.
Task<> TerminalRelay::copy_pipe(UniqueFd reader, int destination) {
  Source from(std::move(reader));
  SharedStream to(destination, O_WRONLY);
  co_await copy_output(from, to);
}

Task<> TerminalRelay::copy_pty() {
  co_await unless(copy_output(*pty_, device_), hung_up(device_));
  // The real terminal has hung up, or the sandbox is gone.
  input_jobs_.cancel();
  pty_.reset();
  sandbox_->signal(SIGHUP);
  refresh();
}

Task<> TerminalRelay::copy_output(Source& from, SharedStream& to) {
  const bool to_screen = &to == &device_;
  std::string chunk(relay_chunk_size, '\0');
  while (true) {
    co_await from.watch.readable();
    const auto got = ::read(from.fd.get(), chunk.data(), chunk.size());
    if (got < 0 && errno == EAGAIN) continue;
    if (got <= 0) co_return;
    if (to_screen) writing_to_screen_ = true;
    for (std::string_view rest(chunk.data(), static_cast<std::size_t>(got)); !rest.empty();) {
      while (held_) co_await changed_;
      const auto sent = ::write(to.fd(), rest.data(), rest.size());
      if (sent < 0) {
        if (errno != EAGAIN) co_return;
        co_await to.watch().writable();
        continue;
      }
      if (to_screen) note_shown(rest.substr(0, static_cast<std::size_t>(sent)));
      rest.remove_prefix(static_cast<std::size_t>(sent));
    }
    if (to_screen) writing_to_screen_ = false;
  }
}

void TerminalRelay::note_shown(std::string_view output) {
  device_.note_written(output);
  last_output_ += output.substr(output.size() - std::min(output.size(), last_output_bytes));
  last_output_.erase(0, last_output_.size() - std::min(last_output_.size(), last_output_bytes));
}

Task<> TerminalRelay::read_keyboard() {
  const auto reading = [this] {
    return device_.is_raw() && (held_ || typed_.size() < max_typed_bytes);
  };
  const auto listening = [this] {
    return foreground_ && !device_.is_raw() && streams_[STDIN_FILENO] == sandbox_pty;
  };
  std::array<char, 4096> chunk{};
  while (true) {
    while (!reading() && !listening()) co_await changed_;
    co_await device_.watch().readable();
    if (reading()) {
      const auto got = ::read(device_.fd(), chunk.data(), chunk.size());
      if (got > 0) deliver({chunk.data(), static_cast<std::size_t>(got)});
      if (got > 0 || (got < 0 && errno == EAGAIN)) continue;
      refresh();
    }
    // A command that polls its input never shows that it wants the keyboard, but the user does.
    co_await sleep_for(terminal_poll_time);
    if (listening() && device_.has_unclaimed_line()) take_keyboard();
  }
}

// The sorter sees all input, since a reply may begin before a question and end during it.
void TerminalRelay::deliver(std::string_view bytes) {
  const auto input = input_sorter_.sort(bytes);
  if (held_ && held_input_.bytes.size() < max_typed_bytes) held_input_ += input;
  if (!held_) typed_ += bytes;
  changed_.notify();
}

Task<> TerminalRelay::write_typed() {
  while (true) {
    while (typed_.empty()) co_await changed_;
    const auto sent = ::write(pty_->fd.get(), typed_.data(), typed_.size());
    if (sent < 0 && errno == EAGAIN) {
      co_await pty_->watch.writable();
    } else {
      typed_.erase(0, sent < 0 ? typed_.size() : static_cast<std::size_t>(sent));
      changed_.notify();
    }
  }
}

// No signal tells a running job that `fg` has given it the terminal.
Task<> TerminalRelay::follow_foreground() {
  while (true) {
    while (foreground_) co_await changed_;
    co_await sleep_for(terminal_poll_time);
    refresh();
  }
}

}  // namespace postern
