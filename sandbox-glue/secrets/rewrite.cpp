#include "sandbox-glue/secrets/rewrite.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "proxy/core/text.hpp"
#include "sandbox-glue/secrets/placeholder.hpp"

namespace postern::view {
namespace {

std::string label_of(const FoundSecret& secret) {
  return secret.name.empty() ? "a secret" : printable(secret.name, 80);
}

bool could_swallow_next_line(std::string_view line) {
  const auto is_open = [line](char quote) {
    return std::ranges::count(line, quote) % 2 != 0 || line.contains(std::string{'\\', quote});
  };
  return !line.starts_with('#') &&
         (line.ends_with('\\') || std::ranges::any_of(std::string_view("\"'`"), is_open));
}

// Readers of dotenv files expand variables, and disagree about quotes.
Result<> check_new_lines(std::string_view shown, std::string_view edited,
                         const std::vector<const FoundSecret*>& restored) {
  std::multiset<std::string_view> old_lines;
  for (const auto line : split(shown, '\n')) old_lines.insert(trim(line));
  for (const auto raw : split(edited, '\n')) {
    const auto line = trim(raw);
    if (old_lines.extract(line) || line.empty()) continue;
    const auto start = static_cast<std::size_t>(raw.data() - edited.data());
    for (const FoundSecret* secret : restored) {
      const auto& name = secret->name;
      if (!name.empty() && (line.contains("$" + name) || line.contains("${" + name))) {
        return fail("a new line refers to {}, and so would get its real value", label_of(*secret));
      }
      if (start < secret->span.begin && could_swallow_next_line(line)) {
        return fail("a new line leaves a quote open above {}, and so could get its real value",
                    label_of(*secret));
      }
    }
  }
  return {};
}

}  // namespace

std::optional<std::string> stand_in_for(const Secret& key, const FoundSecret& secret) {
  const auto value = secret.value.reveal();
  if (is_placeholder(key, value)) return std::nullopt;
  auto stand_in = secret.pem ? stand_in_key(key, *secret.pem) : std::nullopt;
  if (!stand_in) return placeholder_for(key, value);
  return *stand_in == value ? std::nullopt : stand_in;
}

std::vector<ReplacedSecret> real_secrets_in(const Secret& key, SecretFormat format,
                                            std::string_view text) {
  std::vector<ReplacedSecret> secrets;
  for (FoundSecret& found : find_secrets(format, text)) {
    if (auto stand_in = stand_in_for(key, found)) {
      secrets.push_back({std::move(found), std::move(*stand_in)});
    }
  }
  return secrets;
}

std::string with_placeholders(std::string_view text, std::span<const ReplacedSecret> secrets) {
  std::string covered;
  std::size_t at = 0;
  for (const auto& [found, placeholder] : secrets) {
    covered.append(text.substr(at, found.span.begin - at)).append(found.written(placeholder));
    at = found.span.end;
  }
  return covered.append(text.substr(at));
}

std::optional<std::string> cover_text(const Secret& key, SecretFormat format,
                                      std::string_view text) {
  const auto secrets = real_secrets_in(key, format, text);
  if (secrets.empty()) return std::nullopt;
  return with_placeholders(text, secrets);
}

Result<std::string> restore_text(const Secret& key, SecretFormat format, std::string_view real,
                                 std::string_view edited) {
  const auto secrets = real_secrets_in(key, format, real);
  const std::string shown = with_placeholders(real, secrets);
  if (edited == shown) return std::string(real);

  std::multimap<std::string, const ReplacedSecret*> waiting;  // by context
  for (const auto& secret : secrets) waiting.emplace(secret.found.context, &secret);
  const auto candidates = find_secrets(format, edited);
  std::vector<const FoundSecret*> restored;
  std::set<std::string_view> kept_values;
  std::set<std::string_view> stale_contexts;
  std::map<std::size_t, const FoundSecret*> written;  // by where each begins
  std::string text;
  std::size_t at = 0;
  for (const FoundSecret& candidate : candidates) {
    const auto [first, last] = waiting.equal_range(candidate.context);
    const auto match = std::find_if(first, last, [&candidate](const auto& entry) {
      return candidate.value.equals(entry.second->placeholder);
    });
    if (match == last) {
      if (first != last && !stand_in_for(key, candidate)) stale_contexts.insert(candidate.context);
      continue;
    }
    const FoundSecret& original = match->second->found;
    text.append(edited.substr(at, candidate.span.begin - at));
    written.emplace(text.size(), &original);
    text.append(original.span.in(real));
    at = candidate.span.end;
    restored.push_back(&candidate);
    kept_values.insert(original.value.reveal());
    waiting.erase(match);
  }
  text.append(edited.substr(at));

  for (const auto& [context, secret] : waiting) {
    const auto& [found, placeholder] = *secret;
    if (kept_values.contains(found.value.reveal())) continue;
    const auto is_it = [secret](const FoundSecret& other) {
      return other.value.equals(secret->placeholder);
    };
    if (stale_contexts.contains(context) || text.contains(found.written(placeholder)) ||
        (!found.pem && std::ranges::any_of(candidates, is_it))) {
      return fail("the placeholder of {} has moved or changed, so its real value would be lost",
                  label_of(found));
    }
  }
  // A placeholder can look more like a secret than its value does.
  for (const FoundSecret& found : find_secrets(format, text)) {
    const auto there = written.find(found.span.begin);
    if (there != written.end() && found.value.equals(there->second->value.reveal()))
      written.erase(there);
  }
  if (!written.empty()) {
    return fail("{} would no longer be known for a secret, so the next sandbox could read it",
                label_of(*written.begin()->second));
  }
  if (format == SecretFormat::dotenv) {
    if (auto safe = check_new_lines(shown, edited, restored); !safe) return pass(safe);
  }
  return text;
}

}  // namespace postern::view
