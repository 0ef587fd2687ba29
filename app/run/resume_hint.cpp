#include "app/run/resume_hint.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/core.h>

#include "proxy/core/text.hpp"
#include "sandbox-glue/terminal/sequences.hpp"

namespace postern {
namespace {

struct ResumingAgent {
  std::string_view program;
  std::string_view before_id;
};
constexpr std::array resuming_agents{ResumingAgent{"claude", "--resume"},
                                     ResumingAgent{"codex", "resume"}};

constexpr std::string_view uuid_shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

bool is_conversation_id(std::string_view text) {
  return std::ranges::equal(text, uuid_shape, [](char c, char shape) {
    return shape == 'x' ? is_digit(c) || (c >= 'a' && c <= 'f') : c == shape;
  });
}

// Sequences become spaces, as a program may move the cursor instead of writing one.
std::vector<std::string> words_on_screen(std::string_view output) {
  SequenceScanner scanner;
  std::vector<std::string> words(1);
  for (const char byte : output) {
    if (scanner.feed(byte) == SequenceScanner::Kind::plain && (is_alnum(byte) || byte == '-')) {
      words.back() += byte;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

std::string last_conversation_id(const ResumingAgent& agent, std::string_view output) {
  const auto words = words_on_screen(output);
  for (std::size_t at = words.size() - 1; at > 0; --at) {
    if (is_conversation_id(words[at]) && words[at - 1] == agent.before_id) return words[at];
  }
  return "";
}

}  // namespace

std::string resume_hint(const std::vector<std::string>& own_words,
                        const std::vector<std::string>& command, std::string_view last_output) {
  const std::string program = std::filesystem::path(command.front()).filename();
  const auto* agent = std::ranges::find(resuming_agents, program, &ResumingAgent::program);
  if (agent == resuming_agents.end()) return "";
  const std::string id = last_conversation_id(*agent, last_output);
  if (id.empty()) return "";

  constexpr std::string_view joined_env = "--env=";
  std::string line = "postern";
  std::vector<std::string> to_set;
  bool follows_env = false;
  for (std::string_view word : own_words) {
    if (!follows_env && word.starts_with(joined_env)) {
      line += " --env";
      word.remove_prefix(joined_env.size());
      follows_env = true;
    }
    if (follows_env && word.contains('=')) {
      word = split_once(word, '=').first;
      to_set.push_back(printable(word));
    }
    line += " " + shell_word(word);
    follows_env = word == "--env";
  }
  return fmt::format("postern: to resume in the sandbox{}:\n  {} -- {} {} {}\n",
                     to_set.empty() ? "" : ", export " + join(to_set, ", ") + " and run", line,
                     shell_word(command.front()), agent->before_id, id);
}

}  // namespace postern
