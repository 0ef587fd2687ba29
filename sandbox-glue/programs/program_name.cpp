#include "sandbox-glue/programs/program_name.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "proxy/core/text.hpp"

namespace postern {
namespace {

// After any other option there is no telling a script from code or from an option's value.
struct Interpreter {
  std::string_view name;           // without a version
  std::string_view plain_letters;  // of the short options that take no value
  std::string_view names_script;   // the option whose value is what runs
};

constexpr std::array interpreters{Interpreter{"python", "bBdEIOPqsSuv", "-m"},
                                  Interpreter{"pypy", "bBdEIOPqsSuv", "-m"},
                                  Interpreter{"node"},
                                  Interpreter{"nodejs"},
                                  Interpreter{"ruby", "w"},
                                  Interpreter{"perl", "wT"},
                                  Interpreter{"php", "", "-f"},
                                  Interpreter{"java", "", "-jar"},
                                  Interpreter{"sh", "eux"},
                                  Interpreter{"dash", "eux"},
                                  Interpreter{"bash", "eux"},
                                  Interpreter{"zsh", "eux"}};

// A program that has set its title has its arguments in the same string.
std::string_view file_name_in(std::string_view word) {
  word = word.substr(0, word.find_first_of(" \t\n=:"));
  word.remove_prefix(word.rfind('/') + 1);
  const auto* end = std::ranges::find_if(
      word, [](char c) { return !is_alnum(c) && !std::string_view("._+-@").contains(c); });
  return {word.begin(), end};
}

bool takes_no_value(const Interpreter& interpreter, std::string_view option) {
  if (option.starts_with("--")) {
    if (option.starts_with("--eval") || option.starts_with("--print")) return false;
    return option.contains('=') || option.starts_with("--no-") || option.starts_with("--enable-");
  }
  if (interpreter.name == "java") return option.starts_with("-D") || option.starts_with("-X");
  return option.size() > 1 && option.find_first_not_of(interpreter.plain_letters, 1) == option.npos;
}

std::string_view script_among(const Interpreter& interpreter,
                              std::span<const std::string_view> arguments) {
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    const auto word = arguments[at];
    if (!word.starts_with('-')) return word;
    if (word == interpreter.names_script && at + 1 < arguments.size()) return arguments[at + 1];
    if (!takes_no_value(interpreter, word)) break;
  }
  return {};
}

// A package's script is mostly `cli.js` or `index.js`.
std::string_view name_of_script(std::string_view path) {
  constexpr std::string_view packages = "node_modules/";
  if (const auto at = path.rfind(packages); at != path.npos) {
    auto [package, rest] = split_once(path.substr(at + packages.size()), '/');
    if (package.starts_with('@')) package = split_once(rest, '/').first;
    if (!package.starts_with('.')) return file_name_in(package);
  }
  return file_name_in(path);
}

}  // namespace

std::string program_name(std::string_view command_line) {
  const auto words = split(command_line, '\0');
  auto name = file_name_in(words.front());
  const auto* interpreter = std::ranges::find(
      interpreters, name.substr(0, name.find_last_not_of("0123456789.") + 1), &Interpreter::name);
  if (interpreter != interpreters.end() && words.front().ends_with(name)) {
    const auto script = name_of_script(script_among(*interpreter, std::span(words).subspan(1)));
    if (!script.empty()) name = script;
  }
  return std::string(name);
}

}  // namespace postern
