#include <fcntl.h>
#include <termios.h>

#include <array>
#include <csignal>

#include "app/api/question_feed.hpp"
#include "app/commands/reach.hpp"
#include "proxy/core/text.hpp"
#include "proxy/io/process.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds connect_time{10};
// A key pressed sooner than this was meant for the question before.
constexpr std::chrono::milliseconds watch_reading_time{400};

struct WatchKey {
  char key;
  std::string_view label;
  std::string_view answer;
  bool read_only;
};
constexpr std::array watch_keys{
    WatchKey{'o', "once", "once", false},        WatchKey{'s', "session", "session", false},
    WatchKey{'r', "read-only", "session", true}, WatchKey{'a', "always", "always", false},
    WatchKey{'d', "deny", "deny", false},
};

// The terminal, giving single keys without echo for as long as this lives.
class WatchKeyboard {
 public:
  // Opened anew, so that the shell's descriptor stays blocking.
  static std::unique_ptr<WatchKeyboard> open() {
    if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0) return nullptr;
    for (const char* path : {"/proc/self/fd/0", "/dev/tty"}) {
      UniqueFd fd(::open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY));
      if (fd) return std::make_unique<WatchKeyboard>(std::move(fd));
    }
    return nullptr;
  }

  explicit WatchKeyboard(UniqueFd fd) : fd_(std::move(fd)), watch_(fd_.get()) {
    ::tcgetattr(fd_.get(), &original_);
    termios keys = original_;
    keys.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    // A suspended approver would keep every question waiting.
    keys.c_cc[VSUSP] = _POSIX_VDISABLE;
    ::tcsetattr(fd_.get(), TCSANOW, &keys);
  }
  ~WatchKeyboard() { ::tcsetattr(fd_.get(), TCSAFLUSH, &original_); }

  // Null if the terminal is gone.
  Task<const WatchKey*> choose() {
    co_await sleep_for(watch_reading_time);
    ::tcflush(fd_.get(), TCIFLUSH);
    std::string offer;
    for (const WatchKey& choice : watch_keys) {
      offer += fmt::format("  [{}]{}", choice.key, choice.label.substr(1));
    }
    print_output(offer + "? ");
    while (true) {
      std::array<char, 256> typed{};
      const auto count = ::read(fd_.get(), typed.data(), typed.size());
      if (count == 0 || (count < 0 && errno != EAGAIN)) co_return nullptr;
      // Pasted text and escape sequences are no answer, whatever letters they hold.
      const auto text = trim({typed.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))});
      for (const WatchKey& choice : watch_keys) {
        if (text == std::string_view(&choice.key, 1)) co_return &choice;
      }
      if (count < 0) co_await watch_.readable();
    }
  }

 private:
  UniqueFd fd_;
  Watch watch_;
  termios original_{};
};

std::string question_card(const api::Question& question) {
  std::string text =
      fmt::format("\nSession {} asks for {}\n", question.session, describe(question));
  if (!question.ask_rule.empty()) text += fmt::format("  ask rule:   {}\n", question.ask_rule);
  return text + fmt::format("  a yes adds: {}\n", question.rule);
}

Task<int> ask_by_key(QuestionFeed& feed, WatchKeyboard& keyboard) {
  while (true) {
    const auto entry = co_await feed.next();
    if (print_output(question_card(entry.question)) != 0) co_return exit_failure;
    const auto chosen = co_await unless(keyboard.choose(), feed.closed(entry.question.id));
    if (!chosen) {
      print_output("\n  This question is no longer open.\n");
      continue;
    }
    if (*chosen == nullptr) co_return 0;
    print_output(fmt::format("{}\n", (*chosen)->label));
    const api::Answer answer{std::string((*chosen)->answer), (*chosen)->read_only,
                             entry.question.key};
    const auto route = answer_route(entry.question.id);
    const auto answered = co_await entry.process.post<api::Answered>(route, answer);
    if (!answered) {
      report(answered.error());
    } else if (answer.answer == "always" && !answered->saved_rule) {
      print_output("  Under an ask rule, that holds for this session only.\n");
    }
  }
}

Task<int> print_each(QuestionFeed& feed, bool as_json) {
  while (true) {
    const auto entry = co_await feed.next();
    const api::Question& question = entry.question;
    const int status =
        as_json ? print_json(to_json(question))
                : print_output(fmt::format("{}  {}  {}  (a yes adds {})\n", question.id,
                                           question.session, describe(question), question.rule));
    if (status != 0) co_return status;
  }
}

Task<int> watch_feed(const StateDirectory& state, bool as_json) {
  const auto feed = QuestionFeed::start(state);
  if (!feed) co_return report(feed.error(), exit_failure);
  const bool connected = co_await within(connect_time, (*feed)->connected());
  if (!connected) warn("a Postern process does not answer; is it suspended?");
  const auto keyboard = as_json ? nullptr : WatchKeyboard::open();
  log_line(keyboard ? "watching for questions; Ctrl-C ends"
                    : "watching for questions; answer with 'postern answer ID ANSWER'");
  auto watching = keyboard ? ask_by_key(**feed, *keyboard) : print_each(**feed, as_json);
  co_return co_await watching;
}

}  // namespace

Task<int> watch_questions(const StateDirectory& state, bool as_json) {
  const std::vector<int> endings{SIGINT, SIGTERM, SIGHUP, SIGQUIT};
  Signals signals(endings);
  const auto status = co_await unless(watch_feed(state, as_json), signals.next());
  co_return status.value_or(0);
}

}  // namespace postern
