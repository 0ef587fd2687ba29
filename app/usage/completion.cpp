#include "app/usage/completion.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "app/usage/completion_values.hpp"
#include "proxy/core/lists.hpp"
#include "proxy/core/text.hpp"

namespace postern {
namespace {

// What the finished words of a command line have settled.
struct LineSoFar {
  const CommandTree* command;
  const OptionUsage* wants_value = nullptr;
  std::size_t arguments = 0;
  bool options_ended = false;
  CommonOptions common;

  const OptionUsage* option(std::string_view name) const {
    for (const auto& known : command->options) {
      if (is_among(known.names, name)) return &known;
    }
    return nullptr;
  }
  const ArgumentUsage* next_argument() const {
    const auto& known = command->arguments;
    if (arguments < known.size()) return &known[arguments];
    return !known.empty() && known.back().repeatable ? &known.back() : nullptr;
  }
  bool is_option(std::string_view word) const { return !options_ended && word.starts_with('-'); }
  bool starts_other_program(std::string_view word) const {
    return wants_value == nullptr && !is_option(word) && next_argument() != nullptr &&
           next_argument()->is_command_line;
  }

  void take_value(std::string value) {
    const std::string& name = std::exchange(wants_value, nullptr)->names.back();
    // The shell has expanded nothing yet.
    if (const char* home = std::getenv("HOME"); home != nullptr && value.starts_with("~/")) {
      value.replace(0, 1, home);
    }
    if (name == "--config") common.config.file = value;
    if (name == "--profile") common.config.profile = value;
    if (name == "--state-dir") common.state_directory_flag = value;
  }

  void take(const std::string& word) {
    if (wants_value != nullptr) {
      take_value(word);
    } else if (is_option(word) && word != "-") {
      options_ended = word == "--";
      const auto equals = word.find('=');
      const OptionUsage* found = option(word.substr(0, equals));
      if (found == nullptr || found->value_name.empty()) return;
      wants_value = found;
      if (equals != std::string::npos) take_value(word.substr(equals + 1));
    } else if (const auto child = std::ranges::find(command->subcommands, word, &CommandTree::name);
               child != command->subcommands.end()) {
      command = &*child;
    } else {
      ++arguments;
    }
  }
};

std::string offer_words(const std::vector<Candidate>& candidates) {
  std::string text = "words\n";
  for (const auto& [word, description] : candidates) {
    text += fmt::format("{}\t{}\n", printable(word), printable(description, 100));
  }
  return text;
}

std::string offer_values(const LineSoFar& line, const std::string& name, std::string_view kind) {
  if (kind == "FILE" || kind.ends_with("PATH")) return "files\n";
  if (kind == "DIR" || kind == "DIRECTORY") return "directories\n";
  return offer_words(candidates_for(line.command->path, name, line.common));
}

std::string offer_for(LineSoFar& line, const std::string& word) {
  if (line.wants_value == nullptr && line.is_option(word) && word.contains('=')) {
    line.take(word.substr(0, word.find('=')));
  }
  if (line.wants_value != nullptr) {
    return offer_values(line, line.wants_value->names.back(), line.wants_value->value_name);
  }
  if (const auto* argument = line.next_argument(); argument != nullptr && !line.is_option(word)) {
    return offer_values(line, argument->name, argument->name);
  }
  std::vector<Candidate> candidates;
  if (line.is_option(word) || line.command->subcommands.empty()) {
    for (const auto& option : line.command->options) {
      candidates.push_back({option.names.back(), option.help});
    }
  } else {
    for (const auto& child : line.command->subcommands) {
      candidates.push_back({child.name, child.help});
    }
  }
  return offer_words(candidates);
}

int print_completion_script(std::string_view shell) {
  static const std::map<std::string_view, std::string_view> scripts{
#include "completion_scripts.inc"
  };
  const auto found = scripts.find(fmt::format("postern.{}", shell));
  if (found != scripts.end()) return print_output(found->second);
  return report(exit_usage, "there is no completion for '{}'; choose bash, zsh or fish",
                printable(shell, 40));
}

}  // namespace

std::string complete_command_line(const CommandTree& root, const std::vector<std::string>& words) {
  LineSoFar line{&root};
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (line.starts_other_program(words[at])) return fmt::format("command {}\n", at);
    if (at + 1 < words.size()) line.take(words[at]);
  }
  return offer_for(line, words.empty() ? "" : words.back());
}

void add_completion_command(Command& parent, CommonOptions& /*common*/) {
  const auto shell = std::make_shared<std::string>();
  Command command = parent.subcommand("completion", "Print a shell's script for tab completion");
  command.argument("SHELL", *shell, "bash, zsh or fish");
  command.action([shell] { return print_completion_script(*shell); });
}

}  // namespace postern
