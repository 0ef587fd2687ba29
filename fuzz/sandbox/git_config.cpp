// Whatever a sandbox writes into git's config, one review leaves nothing for a second to refuse.
#include "sandbox-glue/workspace/git_config.hpp"

#include "sandbox-glue/workspace/git_review.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  constexpr std::string_view before = "[core]\n\teditor = mine\n";
  const auto never = [](const std::string&) { return false; };
  const auto first = view::review_git_config(before, input, true, never);
  const auto settings = view::parse_git_config(first.config);
  ensure(settings.has_value(), "a reviewed config parses");
  ensure(view::review_git_config(before, first.config, true, never).config == first.config,
         "a second review changes nothing");
  for (const auto& setting : *settings) {
    ensure(setting.name() != "core.editor" || setting.value == "mine", "the editor is the user's");
  }
}
