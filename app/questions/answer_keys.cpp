#include "app/questions/answer_keys.hpp"

#include "proxy/core/text.hpp"

namespace postern {
namespace {

constexpr std::chrono::milliseconds stillness_after_key{250};
// With these two, not even a slow "may" or "aye" saves a rule.
constexpr std::chrono::seconds stillness_before_always{2};
constexpr std::chrono::seconds stillness_after_confirming{1};

class KeyMenu {
 public:
  KeyMenu(Keyboard& keyboard, const api::Question& question)
      : keyboard_(keyboard), question_(question) {
    add("once");
    add("session");
    if (question.takes_read_only.value_or(false)) add("read-only");
    // Under an ask rule nothing is saved.
    if (question.ask_rule.empty()) add("always");
    if (question.siblings) add(split_once(*question.siblings, ':').first);
    add("deny");
  }

  Task<std::optional<api::Answer>> run() {
    while (true) {
      co_await keyboard_.say(offer_ + "?");
      char key = Keyboard::typing;
      while (key == Keyboard::typing) key = co_await next_key(keys_);
      const bool siblings = key == '*';
      const std::string rule = siblings ? question_.siblings.value_or("") : question_.rule;
      if (siblings) {
        co_await keyboard_.say(
            fmt::format("  Allow {} for the [s]ession, or [a]lways? Other keys go back.", rule));
        key = co_await next_key("sa");
      }
      if (key == 'a') {
        co_await keyboard_.say(
            fmt::format("  Save {} for later sessions? [y]es; other keys go back.", rule));
        key = co_await keyboard_.next_key("y", stillness_after_confirming);
      }
      if (key == interrupt_key) co_return std::nullopt;
      if (key == Keyboard::typing) continue;
      co_return api::Answer{word_for(key), key == 'r', question_.key, siblings};
    }
  }

 private:
  static std::string word_for(char key) {
    if (key == 'o') return "once";
    if (key == 'y') return "always";
    return key == 'd' ? "deny" : "session";
  }

  void add(std::string_view label) {
    offer_ += fmt::format("  [{}]{}", label[0], label.substr(1));
    keys_ += label[0];
  }

  Task<char> next_key(std::string keys) {
    const char key = co_await keyboard_.next_key(std::move(keys), stillness_after_key);
    const bool amid_typing = Clock::now() < keyboard_.last_typing() + stillness_before_always;
    co_return key == 'a' && amid_typing ? Keyboard::typing : key;
  }

  Keyboard& keyboard_;
  const api::Question& question_;
  std::string offer_;
  std::string keys_;
};

}  // namespace

Task<std::optional<api::Answer>> answer_by_key(Keyboard& keyboard, api::Question question,
                                               std::function<std::size_t()> waiting) {
  const bool settled = co_await keyboard.settle();
  if (!settled) co_return std::nullopt;
  // Questions come in bursts, and by now the rest of this one's are known.
  if (const auto more = waiting(); more > 0) {
    co_await keyboard.say(
        fmt::format("  waiting:    {} more question{}", more, more == 1 ? "" : "s"));
  }
  KeyMenu menu(keyboard, question);
  co_return co_await menu.run();
}

std::string answer_in_words(const api::Answer& answer, const api::Question& question) {
  if (answer.read_only.value_or(false)) return "read-only";
  if (!answer.siblings.value_or(false)) return answer.answer;
  return fmt::format("{}, for {}", answer.answer, question.siblings.value_or(""));
}

}  // namespace postern
