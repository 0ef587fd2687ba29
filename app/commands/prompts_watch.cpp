#include <fcntl.h>
#include <termios.h>

#include <array>
#include <csignal>

#include "app/api/question_feed.hpp"
#include "app/commands/reach.hpp"
#include "app/questions/answer_keys.hpp"
#include "proxy/io/process.hpp"

namespace postern {
namespace {

constexpr std::chrono::seconds connect_time{10};

// The terminal, giving single keys without echo for as long as this lives.
class WatchKeyboard final : public Keyboard {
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
  ~WatchKeyboard() override { ::tcsetattr(fd_.get(), TCSAFLUSH, &original_); }

  Task<> say(std::string line) override {
    print_output(line + "\n");
    co_return;
  }

 private:
  // A terminal that is gone counts as Ctrl-C.
  Task<TerminalInput> next_input() override {
    std::array<char, 4096> typed{};
    while (true) {
      const auto count = ::read(fd_.get(), typed.data(), typed.size());
      if (count > 0) co_return sorter_.sort({typed.data(), static_cast<std::size_t>(count)});
      if (count == 0 || errno != EAGAIN) co_return sorter_.sort({&interrupt_key, 1});
      co_await watch_.readable();
    }
  }
  void pass_on(std::string_view /*bytes*/) override {}

  InputSorter sorter_;
  UniqueFd fd_;
  Watch watch_;
  termios original_{};
};

std::string question_card(const api::Question& question) {
  std::string text =
      fmt::format("\nSession {} asks for {}\n", question.session, describe(question));
  if (question.program) text += fmt::format("  program:    {}\n", *question.program);
  if (!question.ask_rule.empty()) text += fmt::format("  ask rule:   {}\n", question.ask_rule);
  return text + fmt::format("  a yes adds: {}\n", question.rule);
}

Task<int> ask_by_key(QuestionFeed& feed, WatchKeyboard& keyboard) {
  const std::function<std::size_t()> behind = [&feed] { return feed.waiting(); };
  while (true) {
    const auto entry = co_await feed.next();
    if (print_output(question_card(entry.question)) != 0) co_return exit_failure;
    const auto chosen = co_await unless(answer_by_key(keyboard, entry.question, behind),
                                        feed.closed(entry.question.id));
    if (!chosen) {
      print_output("  This question is no longer open.\n");
      const bool calm = co_await keyboard.drop_late_keys();
      if (calm) continue;
    }
    if (!chosen || !*chosen) co_return 0;
    const api::Answer& answer = **chosen;
    print_output(fmt::format("  answer:     {}\n", answer_in_words(answer, entry.question)));
    const auto route = answer_route(entry.question.id);
    const auto answered = co_await entry.process.post<api::Answered>(route, answer);
    if (!answered) {
      report(answered.error());
    } else if (answer.answer == "always" && !answered->saved_rule) {
      print_output("  This session saves no answers, so that holds until it ends.\n");
    }
  }
}

Task<int> print_each(QuestionFeed& feed, bool as_json) {
  while (true) {
    const auto entry = co_await feed.next();
    const api::Question& question = entry.question;
    const int status =
        as_json ? print_json(to_json(question))
                : print_output(fmt::format("{}  {}  {}  (a yes adds {}){}\n", question.id,
                                           question.session, describe(question), question.rule,
                                           question.program ? "  from " + *question.program : ""));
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
