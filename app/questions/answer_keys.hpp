// The keys that answer a question, on the terminal of `run` and of `prompts --watch`.
#pragma once

#include <functional>

#include "app/api/documents.hpp"
#include "sandbox-glue/terminal/keyboard.hpp"

namespace postern {

// Offers the answers that the question takes, and waits for one. Nothing after Ctrl-C. `waiting`
// counts the questions behind this one.
Task<std::optional<api::Answer>> answer_by_key(Keyboard& keyboard, api::Question question,
                                               std::function<std::size_t()> waiting);

// Such as `read-only`, or `always, for *.example.com:443`.
std::string answer_in_words(const api::Answer& answer, const api::Question& question);

}  // namespace postern
